"""Choosing tests, and writing them as a suite."""

import hashlib
import shutil
import zlib
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple, get_args

import numpy as np

from tosa_lower import __version__
from tosa_lower.api.describing import is_spelled_by_name
from tosa_lower.api.plugin import Plugin, load_plugins
from tosa_lower.arithmetic import DEFAULT_MATCH, match_is_default
from tosa_lower.conformance import suite
from tosa_lower.conformance.case import Case, Kind, NoTestError, Recipe
from tosa_lower.conformance.recipes import default_recipes
from tosa_lower.conformance.selection import known_words
from tosa_lower.conformance.tolerance.expectation import Expectation, expectations
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath, read_file
from tosa_lower.importers.formats import format_of
from tosa_lower.tosa_ir import DType, Op, Report, Target, check
from tosa_lower.verifier.child import Child

ProgressCallback = Callable[[int, int], None]

_KINDS = [kind for kind in get_args(Kind) if kind != "shrunk"]


class _SuiteOptions(NamedTuple):
    """All that decides a suite's bytes. Workers plan from it again, as recipes cannot travel."""

    seed: int
    kinds: tuple[str, ...]
    operators: tuple[str, ...]
    types: tuple[str, ...]
    target: Target
    model: str | None
    model_digest: str | None
    match: str
    plugins: tuple[Plugin | str | Path, ...]
    shapes: tuple[tuple[str, tuple[int, ...]], ...]


@lru_cache(maxsize=1)
def _plan(options: _SuiteOptions) -> list[Recipe]:
    if options.model is None:
        recipes = default_recipes(options.target)
    else:
        from tosa_lower.conformance.recipes.model import model_recipes

        plugins = load_plugins(options.plugins)
        recipes = model_recipes(
            options.model,
            options.target,
            options.match,
            options.seed,
            plugins,
            dict(options.shapes),
        )
    return [
        recipe
        for recipe in recipes
        if (not options.kinds or recipe.kind in options.kinds)
        and (_names_subject(options, recipe) or _may_use_operator(options, recipe))
    ]


def _may_use_operator(options: _SuiteOptions, recipe: Recipe) -> bool:
    """A layer's operators are known only once it is built. A sequence is named after its own."""
    if recipe.kind in ("layer", "model"):
        return True
    is_sequence = recipe.subject not in Op.__members__
    return is_sequence and any(name in recipe.subject for name in options.operators)


def _names_subject(options: _SuiteOptions, recipe: Recipe) -> bool:
    return not options.operators or recipe.subject.upper() in options.operators


def _passes_filters(options: _SuiteOptions, recipe: Recipe, case: Case) -> bool:
    """Types are those of the inputs and outputs. A layer counts for each of its operators."""
    block = case.graph.main
    if options.types and not any(
        str(v.dtype) in options.types for v in block.inputs + block.outputs
    ):
        return False
    used = {operator.op.name for operator in block.operators}
    return _names_subject(options, recipe) or not used.isdisjoint(options.operators)


def _build(options: _SuiteOptions, recipe: Recipe) -> tuple[Case, Report, list[Expectation]] | None:
    """None if the filters or the target leave the test out."""
    # Each test has its own random generator, so that filters and shards do not change its bytes.
    rng = np.random.default_rng([options.seed, zlib.crc32(recipe.name.encode())])
    with np.errstate(all="ignore"):
        try:
            case = recipe.make(rng)
        except NoTestError:
            return None
        if not _passes_filters(options, recipe, case):
            return None
        report = check(case.graph, options.target)
        faults = {violation.kind for violation in report.violations}
        if faults != ({"invalid"} if recipe.kind == "invalid" else set()):
            if not faults - {"invalid"}:
                raise AssertionError(f"{recipe.name} is wrongly built: {report.violations}")
            return None
        return case, report, [] if faults else expectations(case.graph, case.inputs, recipe.custom)


def _write_one(options: _SuiteOptions, folder: Path, index: int) -> str | None:
    """The name of the test written, if any."""
    recipe = _plan(options)[index]
    built = _build(options, recipe)
    if built is None:
        # No record can tell that a target's code has changed, and now refuses an earlier test.
        if _has_code(options.target) and (folder / recipe.name / suite.DESCRIPTOR).exists():
            shutil.rmtree(folder / recipe.name)
        return None
    suite.write_test(folder, recipe, *built)
    return recipe.name


def _write_all(
    options: _SuiteOptions, folder: Path, indices: Sequence[int], jobs: int
) -> Generator[str | None, None, None]:
    if jobs == 1:
        yield from (_write_one(options, folder, index) for index in indices)
        return
    idle: SimpleQueue[Child] = SimpleQueue()

    def in_worker(index: int) -> str | None:
        worker = idle.get()
        try:
            return worker.call(_write_one, options, folder, index)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        for _ in range(jobs):
            idle.put(stack.enter_context(Child("a worker")))
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)  # an interrupt waits for no new test
        yield from pool.map(in_worker, indices)


def _generated_tests(folder: Path) -> list[suite.Test]:
    """Not shrunk tests, which cannot be made again, nor those that a user has put elsewhere."""
    return [
        test
        for test in suite.find_tests(folder)
        if test.kind in _KINDS and test.folder.parent == folder / test.kind / test.subject.lower()
    ]


def _claim(folder: Path, description: dict[str, object]) -> None:
    """Make `folder` ours. Tests made with other options go; another shard's stay."""
    name = printable(str(folder))
    try:
        earlier = suite.read_record(folder / suite.SUITE_FILE, "suite")
        if earlier is None and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{name}: it exists, and testgen did not make it; choose a new folder")
        if earlier is not None and earlier.get("options") != description:
            for test in _generated_tests(folder):
                shutil.rmtree(test.folder)
                for parent in test.folder.parents[:2]:
                    with suppress(OSError):  # the folder has files that are not ours
                        parent.rmdir()
        for stale in (suite.RESULTS_FILE, suite.JUNIT_FILE):
            (folder / stale).unlink(missing_ok=True)
    except OSError as problem:
        raise InputError(f"{name}: cannot write: {problem.strerror}") from None
    suite.write_record(folder / suite.SUITE_FILE, "suite", options=description, complete=False)


def chosen_names(what: str, given: Iterable[object], known: Iterable[str]) -> tuple[str, ...]:
    spellings = {name.lower(): name for name in known}
    return tuple(sorted(spellings[word] for word in known_words(what, given, spellings)))


def generate(
    folder: StrPath,
    *,
    seed: int = 0,
    kinds: Iterable[str] = (),
    operators: Iterable[str | Op] = (),
    types: Iterable[str | DType] = (),
    target: Target | str = "all",
    model: StrPath | None = None,
    match: str = DEFAULT_MATCH,
    jobs: int = 1,
    shard: tuple[int, int] = (1, 1),
    progress: ProgressCallback | None = None,
    plugins: Iterable[Plugin | str | Path] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> list[str]:
    """Write a conformance suite, and return the names of its tests.

    With `model`, a .tflite, .onnx or .tosa file, the tests are its layers, converted as `match` and
    `shapes` say.
    `kinds`, `operators`, `types` and `target` filter the tests, and `shard=(i, n)` takes the i-th
    of n parts, counting from 1. Only `target` changes a test: layers are lowered for it.
    `folder` must be new, empty, or an earlier suite. `plugins` convert the model, and evaluate its
    CUSTOM operators. A `Plugin` object or a target's predicate cannot be sent to other processes,
    so either means one job.
    """
    if seed < 0 or jobs < 1 or not 1 <= shard[0] <= shard[1]:
        raise InputError("the seed must be 0 or more, jobs 1 or more, and a shard from 1/N to N/N")
    digest = None if model is None else hashlib.sha256(read_file(model)).hexdigest()
    path = None if model is None else str(Path(model).absolute())
    given = (plugins,) if isinstance(plugins, Plugin | str | Path) else tuple(plugins)
    if shapes and model is None:
        raise InputError("--shape applies only to the tests of a model; give one with --from")
    sizes = tuple((name, tuple(map(int, shape))) for name, shape in (shapes or {}).items())
    if given and model is None:
        raise InputError("a plug-in applies only to the tests of a model; give one with --from")
    target = Target.parse(target)
    jobs = 1 if _has_code(target) or any(isinstance(plugin, Plugin) for plugin in given) else jobs
    options = _SuiteOptions(seed, (), (), (), target, path, digest, match, given, sizes)
    try:
        subjects = {recipe.subject.upper() for recipe in _plan(options)} | set(Op.__members__)
        options = options._replace(
            kinds=chosen_names("kind", kinds, _KINDS),
            operators=chosen_names("operator", operators, subjects),
            types=chosen_names("type", types, (str(t) for t in DType if t is not DType.SHAPE)),
        )
        return _generate(options, Path(folder).absolute(), jobs, shard, progress)
    finally:
        _plan.cache_clear()  # a plan may hold a model's weights, so free it


def _has_code(target: Target) -> bool:
    return target.predicate is not None or type(target) is not Target


def _digest_of(target: Target) -> str:
    """It changes when the target's file does, so that the tests of the earlier target go."""
    sets = target.profiles, target.extensions, target.avoid, target.types or ()
    data = (
        [sorted(map(str, members)) for members in sets],
        [(sorted(c.operators), str(c), c.advisory) for c in target.constraints],
        (target.level, target.constant_weights, target.int16_concat),
    )
    return hashlib.sha256(repr(data).encode()).hexdigest()


def _recorded_match(options: _SuiteOptions) -> str:
    if options.model is None or not match_is_default(options.match):
        return options.match
    return format_of(read_file(options.model), options.model).matches[0]


def _generate(
    options: _SuiteOptions,
    folder: Path,
    jobs: int,
    shard: tuple[int, int],
    progress: ProgressCallback | None,
) -> list[str]:
    description: dict[str, object] = {
        **{name: list(x) if type(x) is tuple else x for name, x in options._asdict().items()},
        "target": options.target.name,
        "model": options.model and Path(options.model).name,
        "match": _recorded_match(options),
        "shards": shard[1],
        "release": __version__,
    }
    del description["plugins"], description["shapes"]
    if options.shapes:
        description["shapes"] = {name: list(shape) for name, shape in options.shapes}
    if not is_spelled_by_name(options.target):
        description["target_digest"] = _digest_of(options.target)
    if options.plugins:
        description["plugins"] = [plugin.name for plugin in load_plugins(options.plugins)]
    indices = range(len(_plan(options)))[shard[0] - 1 :: shard[1]]
    if not any(_build(options, recipe) for recipe in _plan(options)):
        raise InputError("no test passes all of these filters")
    _claim(folder, description)
    names = []
    with closing(_write_all(options, folder, indices, jobs)) as written:
        for done, name in enumerate(written, 1):
            names += [name] if name else []
            if progress:
                progress(done, len(indices))
    suite.write_record(folder / suite.SUITE_FILE, "suite", options=description, complete=True)
    return names
