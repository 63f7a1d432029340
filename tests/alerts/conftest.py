from contextlib import ExitStack, closing

import pytest

from tests.alerts.inboxes import Inbox
from tests.alerts.rig import Rig


@pytest.fixture
def inbox():
    with ExitStack() as opened:
        yield lambda kind=Inbox: opened.enter_context(closing(kind()))


@pytest.fixture
def rig(pipeline, inbox, tmp_path):
    return Rig(pipeline, inbox(), tmp_path)
