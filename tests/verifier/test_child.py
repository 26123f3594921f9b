import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tosa_lower.errors import MissingExtraError, import_extra
from tosa_lower.verifier.child import Child, OracleError


@pytest.fixture
def child():
    with Child("The oracle", {"CHILD_SETTING": "on"}) as child:
        yield child


def test_one_process_serves_many_calls(child):
    assert child.call(os.getpid) == child.call(os.getpid) != os.getpid()
    assert child.call(os.getenv, "CHILD_SETTING") == "on"


def test_what_the_child_prints_is_kept_and_not_shown(child, capfd):
    assert child.call(os.write, 1, b"noise") == 5
    assert child.output == "noise"
    child.call(abs, 1)
    assert child.output == ""
    assert capfd.readouterr() == ("", "")


def test_a_crash_gives_the_last_words_and_the_next_call_works(child):
    with pytest.raises(OracleError, match=r"The oracle crashed \(SIGABRT\): bad scale$"):
        child.call(exec, "import os; os.write(2, b'bad scale'); os.abort()")
    assert child.call(abs, -2) == 2


def test_our_errors_keep_their_type_and_others_give_their_reason(child):
    with pytest.raises(MissingExtraError, match="pip install"):
        child.call(import_extra, "no_such_module", "all")
    with pytest.raises(OracleError, match="The oracle failed: invalid literal"):
        child.call(int, "x")


def test_a_hang_ends_at_the_timeout(child):
    with pytest.raises(OracleError, match=r"no answer in 0\.2 seconds"):
        child.call(time.sleep, 60, timeout=0.2)


def test_an_object_keeps_its_state_until_a_crash(child):
    numbers = child.create(list, (1, 2))
    numbers.call("append", 3)
    assert numbers.call("copy") == [1, 2, 3]
    with pytest.raises(OracleError):
        child.call(os.abort)
    with pytest.raises(OracleError, match="state is lost"):
        numbers.call("copy")


def test_threads_get_their_own_answers(child):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: child.call(abs, -n), range(200))) == list(range(200))


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from tosa_lower.verifier.child import Child\nprint(Child('x').call(abs, -7))"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("7\n", "")
