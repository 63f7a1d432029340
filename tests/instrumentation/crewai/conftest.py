import pytest


def pytest_itemcollected(item):
    # CrewAI reads its own deprecated fields on every run.
    item.add_marker(pytest.mark.filterwarnings("ignore::DeprecationWarning:crewai"))
    item.add_marker(pytest.mark.filterwarnings("ignore:.*cannot be saved in a checkpoint"))
    item.add_marker(pytest.mark.filterwarnings("ignore:coroutine 'Flow.kickoff"))
