import signal

import pytest

# A shell starts background jobs with interrupts ignored, and the programs under test inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def sessions(tmp_path_factory):
    from support import runners

    return runners.Sessions(tmp_path_factory.mktemp("program"))
