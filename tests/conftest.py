import pytest

import fastmlp as fm


@pytest.fixture
def _restore_threads():
    count = fm.get_num_threads()
    yield
    fm.set_num_threads(count)
