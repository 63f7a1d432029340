"""The recipe in docs/services.md, with a real worker."""

from celery import Celery
from celery.contrib.testing.worker import start_worker

import chainslo
from tests.instrumentation.cases import Cases

cases = Cases()


def new_app():
    app = Celery(broker="memory://", backend="cache+memory://", set_as_current=False)
    app.conf.broker_transport_options = {"polling_interval": 0.01}
    return app


@cases.add(outcome="completed", attempts=3)
def retries_are_attempts_of_one_run(chain):
    app = new_app()

    @app.task(bind=True)
    @chainslo.chain(chain, run_id=lambda task: task.request.id)
    def summarise(task):
        if task.request.retries < 2:
            raise task.retry(countdown=0)

    with start_worker(app, perform_ping_check=False):
        summarise.delay().get(timeout=30, interval=0.01)


@cases.add(outcome="completed", steps=["summary"], model_calls=1)
def a_task_that_the_caller_waits_for_is_a_step(chain):
    app = new_app()

    @app.task
    def shorten(run):
        with chainslo.joining(run), chainslo.chain("summary"):
            chainslo.record_model_call("gpt-4o-mini", input_tokens=1)

    with start_worker(app, perform_ping_check=False), chainslo.chain(chain):
        shorten.delay(chainslo.headers()).get(timeout=30, interval=0.01)


test_case = cases.test()
