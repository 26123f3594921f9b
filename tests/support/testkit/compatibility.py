"""Whether today's JSON fields and public surface still serve the users of an earlier release."""

import ast
import re
from collections import defaultdict


def lost_fields(calls):
    """The fields of one command that have gone, or have a type that they never had.

    Each call is a pair of {path: types}, then and now. An array may be empty now, and a field that
    could be null may be null, as long as some call still shows the fields within it.
    """
    allowed, lost = defaultdict(set), set()
    for then, _ in calls:
        for path, types in then.items():
            allowed[path].update(types.replace("number", "number integer").split())
    seen = {path for _, now in calls for path in now}
    for then, now in calls:
        for path in then:
            if path in now:
                is_kept = set(now[path].split()) <= allowed[path]
            else:
                parent = path.rpartition(".")[0]
                has_parent = not parent or "object" in now.get(parent, "")
                is_kept = path.endswith("[]") or (path in seen and not has_parent)
            if not is_kept:
                lost.add(path)
    return sorted(lost)


def _parameters(signature):
    """Those that can be given by position, those that can be named, and the defaults."""
    signature = re.sub(r"<(\w+\.\w+): [^>]*>", r"\1", signature)  # how an enumerator prints
    found = ast.parse(f"def f{signature}: pass").body[0].args
    positional = [argument.arg for argument in found.posonlyargs + found.args]
    keywords = [argument.arg for argument in found.kwonlyargs]
    defaults = dict(zip(reversed(positional), reversed(found.defaults), strict=False))
    defaults |= dict(zip(keywords, found.kw_defaults, strict=True))
    named = {argument.arg for argument in found.args + found.kwonlyargs}
    named |= {star for star, rest in (("*", found.vararg), ("**", found.kwarg)) if rest}
    required = {name for name in positional + keywords if not defaults.get(name)}
    written = {(name, ast.unparse(value)) for name, value in defaults.items() if value}
    return positional, named, required, written


def _accepts_the_same_calls(then, now):
    positional, named, required, defaults = _parameters(then)
    new_positional, new_named, new_required, new_defaults = _parameters(now)
    shared = new_positional if "*" in named else new_positional[: len(positional)]
    return (
        shared == positional
        and named <= new_named
        and new_required <= required
        and defaults <= new_defaults
    )


def _keeps_name(then, now):
    """Each is what follows a name: a signature, an enumeration's members, or nothing."""
    if then.startswith("(") and now.startswith("("):
        return _accepts_the_same_calls(then, now)
    if then.startswith(":") and now.startswith(":"):
        return set(then[2:].split(", ")) <= set(now[2:].split(", "))
    return then == now


def _flag(line):
    """A flag's command and spellings, its choices, its other properties, and if it is required."""
    choices = re.search(r"\{(.*?)\}", line)
    _, command, *words = re.sub(r"\{.*?\}| required$", "", line).split()
    spellings = {(command, word) for word in words if word.startswith("-") or word.isupper()}
    properties = [word for word in words if (command, word) not in spellings]
    return spellings, choices and set(choices[1].split(",")), properties, line.endswith(" required")


def _keeps_flag(then, now):
    spellings, choices, properties, is_required = _flag(then)
    new_spellings, new_choices, new_properties, is_required_now = _flag(now)
    return (
        spellings <= new_spellings
        and (new_choices is None or (choices is not None and choices <= new_choices))
        and properties == new_properties
        and (is_required or not is_required_now)
    )


def _split(text):
    lines = text.splitlines()
    flags = [line for line in lines if line.startswith("tosa-lower ")]
    names = (re.fullmatch(r"([\w.]+)(.*)", line).groups() for line in lines if line not in flags)
    return flags, dict(names)


def broken_lines(then, now):
    """The lines of an earlier public_surface.txt that today's breaks, and new required flags."""
    (flags, names), (new_flags, new_names) = _split(then), _split(now)
    commands = {line.split()[1] for line in flags}
    demands = [n for n in new_flags if n.endswith(" required") and n.split()[1] in commands]
    return [
        *(line for line in flags if not any(_keeps_flag(line, new) for new in new_flags)),
        *(new for new in demands if not any(_keeps_flag(line, new) for line in flags)),
        *(
            name + rest
            for name, rest in names.items()
            if name not in new_names or not _keeps_name(rest, new_names[name])
        ),
    ]
