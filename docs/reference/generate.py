"""Fill in the reference's tables from the source: `python docs/reference/generate.py`.

A page marks each place with `<!-- generated: FUNCTION ARGUMENT... -->` and `<!-- end -->`. What
stands between the two is replaced by the text of that function of this file.
"""

import dataclasses
import functools
import inspect
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import typer.main

import termsift
import termsift_studies
from termsift.cli import app
from termsift.clusters.options import JobOptions
from termsift.tables.options import TableOptions
from termsift_tasks.candidates.families import FAMILIES
from termsift_tasks.candidates.polynomial import Polynomial
from termsift_tasks.ranges import LARGEST_COUNT
from termsift_tasks.replication.variables import VARIABLES
from termsift_tasks.rivals.methods import METHODS, method_named
from termsift_tasks.search.method import Method
from termsift_tasks.sources.distributions import DISTRIBUTIONS, Distribution

FOLDER = Path(__file__).parent
PLACE = re.compile(r"(<!-- generated: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
SECTION = re.compile(r"^(Args|Attributes|Returns|Examples):\n", re.MULTILINE)
BY_ALGORITHM = ("criterion", "constant", "noise", "choose_by")
# Where shared settings are described, and the functions and commands that link there.
HOMES: dict[type, tuple[str, set[str]]] = {
    Polynomial: ("settings.md#polynomial", {"NARX", "select"}),
    Method: ("settings.md#every-method", {"NARX", "TermSelector", "select"}),
    TableOptions: ("reading-files.md#options", {"select", "apply"}),
    JobOptions: ("settings.md#options-for-jobs", {"run", "submit"}),
}


class Undescribed(Exception):
    """Something that a user can name has no description in the source."""


def sections(thing: Any) -> dict[str, str]:
    """Of its own docstring, with the opening text under ""."""
    text = vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__
    opening, *rest = SECTION.split(inspect.cleandoc(text or ""))
    bodies = (textwrap.dedent(body).strip() for body in rest[1::2])
    return {"": opening.strip(), **dict(zip(rest[::2], bodies, strict=True))}


def entries(section: str) -> dict[str, str]:
    """Each `name: text` or `name, name: text`, whose further lines are indented."""
    listed = filter(None, re.split(r"\n(?=\S)", section))
    pairs = (re.split(r":\s+", entry, maxsplit=1) for entry in listed)
    return {names: sentence(text) for names, text in pairs}


def sentence(text: str) -> str:
    text = " ".join(text.split())
    return text[0].upper() + text[1:] if re.match(r"[a-z]+[ ,.]", text) else text


def described(name: str, text: str | None) -> str:
    if not text:
        raise Undescribed(f"{name} has no description. Add one to its docstring or help.")
    return text


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows]
    head = f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}"
    return "\n".join([head, *(f"| {line} |" for line in lines)]) if lines else ""


def joined(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


def linked(label: str, key: str, user: str) -> str:
    for kind, (page, users) in HOMES.items():
        if user in users and {key, f"{key}s"} & settings_of(kind).keys():
            return f"[`{label}`]({page})"
    return f"`{label}`"


# Settings: the fields of a dataclass, which its docstring describes under "Attributes".


def settings_of(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(kind) if field.init}


def meaning(kind: type, key: str) -> str:
    found = (entries(sections(base).get("Attributes", "")).get(key) for base in kind.__mro__)
    text = described(f"{kind.__name__}.{key}", next(filter(None, found), None))
    return " ".join([text, *allowed(get_type_hints(kind, include_extras=True)[key], text)])


def allowed(hint: Any, text: str) -> Iterator[str]:
    """The names that the text has not given already, or the bounds of a number."""
    parts = [part for part in get_args(hint) if part not in (type(None), ...)]
    if get_origin(hint) is Literal:
        if not all(f'"{name}"' in text for name in parts):
            yield f"Values: {', '.join(map(toml, parts))}."
    elif get_origin(hint) is Annotated:
        words = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
        bounds = [
            f"{word} {bound:,}" if isinstance(bound, int) else f"{word} {bound:,.7g}"
            for part in parts[1:]
            for name, word in words.items()
            if (bound := getattr(part, name, LARGEST_COUNT)) < LARGEST_COUNT
        ]
        if bounds and bounds not in (["at least 0"], ["at least 1"], ["above 0"]):
            yield sentence(", and ".join(bounds)) + "."
    elif len(parts) == 1:
        yield from allowed(parts[0], text)


def toml(value: Any) -> str:
    return f"`{value:g}`".replace("e+0", "e") if type(value) is float else f"`{json.dumps(value)}`"


def default(field: dataclasses.Field[Any]) -> str:
    if field.default is dataclasses.MISSING:
        return "required" if field.default_factory is dataclasses.MISSING else ""
    return "" if field.default in (None, (), "") else toml(field.default)


def keys(path: str, base: str = "") -> str:
    """A class's settings, without those that it has from `base`."""
    kind, rows = resolve_name(path), []
    for key, field in settings_of(kind).items():
        if not base or key not in settings_of(resolve_name(base)):
            usual = "see below" if kind is Method and key in BY_ALGORITHM else default(field)
            rows.append((f"`{key}`", "" if key == "name" else usual, meaning(kind, key)))
    return table(("key", "default", "meaning"), rows)


def kinds(by_name: Mapping[str, Any], common: Iterable[str] = ()) -> str:
    """A section for each. A key that an earlier one has too is not described again."""
    parts, first_with = [], dict[tuple[str, str], str]()
    for name, kind in by_name.items():
        rows = []
        for key, field in settings_of(kind).items():
            if key not in common:
                text = meaning(kind, key)
                first = first_with.setdefault((key, text), name)
                text = text if first == name else f"As for [`{first}`](#{first})."
                rows.append((f"`{key}`", default(field), text))
        parts += [f"### `{name}`", described(name, sections(kind)[""])]
        parts.append(table(("key", "default", "meaning"), rows))
        if issubclass(kind, Method) and kind.reports:
            reports = ", ".join(f"`{report}`" for report in kind.reports)
            parts.append(f"It also [reports](results.md#result-variables) {reports}.")
    return joined(parts)


def methods() -> dict[str, type[Method]]:
    order = sorted(METHODS, key=lambda name: name not in ("exchange", "exact"))
    return {name: method_named(name) for name in order}


def algorithm_defaults() -> str:
    rows = (
        (f"[`{name}`](#{name})", *(default(settings_of(kind)[key]) for key in BY_ALGORITHM))
        for name, kind in methods().items()
    )
    return table(("algorithm", *(f"`{key}`" for key in BY_ALGORITHM)), rows)


def algorithms() -> str:
    return kinds(methods(), settings_of(Method))


def families() -> str:
    return kinds({"polynomial": Polynomial} | FAMILIES)


def distributions() -> str:
    by_own_name = {kind.distribution: kind for kind in DISTRIBUTIONS.values()}
    return kinds(by_own_name, settings_of(Distribution))


def presets() -> str:
    rows = []
    for name, preset in termsift_studies.presets().items():
        given = preset["system"]["equation"]
        equations = [given] if isinstance(given, str) else given
        rows.append((f"`{name}`", ", ".join(f"`{equation}`" for equation in equations)))
    return table(("preset", "equation"), rows)


def variables() -> str:
    rows = []
    for name, record in VARIABLES.items():
        codes = ", ".join(f"{code} `{word}`" for code, word in enumerate(record.categories))
        text = described(name, record.meaning) + (f": {codes}" if codes else "")
        dtype = "text" if record.dtype == "T" else record.dtype
        rows.append((f"`{name}`", dtype + (f", by `{record.by}`" if record.by else ""), text))
    return table(("variable", "type", "meaning"), rows)


# The Python interface.


def signature(name: str, function: Callable[..., Any]) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    call = textwrap.fill(f"{name}{inspect.Signature(parameters)}", 80, subsequent_indent="    ")
    return f"```py\n{call}\n```"


def arguments(name: str, function: Callable[..., Any], section: str) -> str:
    by_names = entries(section)
    named = {key for names in by_names for key in names.split(", ")}
    for key in inspect.signature(function).parameters.keys() - named:
        described(f"The argument {key} of {name}", None)
    rows = (
        (", ".join(linked(key, key, name) for key in names.split(", ")), text)
        for names, text in by_names.items()
    )
    return table(("argument", "meaning"), rows)


def members(kind: type, of_type: Any) -> dict[str, Any]:
    public = {name: m for name, m in vars(kind).items() if name[0] != "_"}
    return {name: member for name, member in public.items() if isinstance(member, of_type)}


def attributes(kind: type) -> str:
    texts = entries(sections(kind).get("Attributes", ""))
    for name, member in members(kind, property | functools.cached_property).items():
        texts[name] = sentence(described(f"{kind.__name__}.{name}", member.__doc__))
    for name in settings_of(kind) if dataclasses.is_dataclass(kind) else ():
        described(f"{kind.__name__}.{name}", texts.get(name))
    rows = ((f"`{names.replace(', ', '`, `')}`", text) for names, text in texts.items())
    return table(("attribute", "meaning"), rows)


def entry(name: str, thing: Any, owner: str = "termsift") -> Iterator[str]:
    """`owner` is what stands before the name in a call. Without one, users do not call it."""
    parts, is_class = sections(thing), inspect.isclass(thing)
    is_method = owner not in ("termsift", "")
    yield f"#### `{owner}.{name}`" if is_method else f"### `{name}`"
    is_called = not is_class or "Args" in parts
    yield signature(f"{owner}.{name}", thing) if is_called else ""
    yield described(name, parts[""])
    yield arguments(name, thing, parts.get("Args", "")) if is_called and not is_method else ""
    yield attributes(thing) if is_class else ""
    yield f"**Returns.** {parts['Returns']}" if "Returns" in parts else ""
    yield f"```pycon\n{parts['Examples']}\n```" if "Examples" in parts else ""
    # A class that users only receive has its constructors to itself.
    routines = FunctionType | classmethod if owner else FunctionType
    for method in members(thing, routines) if is_class else ():
        yield from entry(method, getattr(thing, method), name)


def python(*names: str) -> str:
    return joined(part for name in names for part in entry(name, getattr(termsift, name)))


def returned(*paths: str) -> str:
    kinds = map(resolve_name, paths)
    return joined(part for kind in kinds for part in entry(kind.__name__, kind, ""))


def record(path: str) -> str:
    """A class whose methods are not for users."""
    kind = resolve_name(path)
    return joined([f"### `{kind.__name__}`", sections(kind)[""], attributes(kind)])


# The command line.


def commands() -> str:
    group: Any = typer.main.get_command(app)
    shown = {name: own for name, own in group.commands.items() if not own.hidden}
    helps = {name: inspect.cleandoc(described(name, own.help)) for name, own in shown.items()}
    rows = (
        (f"[`{name}`](#termsift-{name})", re.split(r"(?<=\.)\s", text)[0])
        for name, text in helps.items()
    )
    parts = [table(("command", "what it does"), rows)]
    for name, command in shown.items():
        usage, rows_of_options = [f"termsift {name}"], []
        hints = get_type_hints(command.callback, include_extras=True)
        for parameter in (p for p in command.params if not getattr(p, "hidden", False)):
            flag = parameter.opts[0] if parameter.param_type_name == "option" else ""
            label = f"{flag} {parameter.metavar or ''}".strip()
            usage += [label] if parameter.required or not flag else []
            written = get_args(hints[parameter.name])[1]  # Click may lose an argument's help
            text = described(f"{label} of termsift {name}", written.help)
            if parameter.default:
                text += f" [default: `{parameter.default}`]"
            text = re.sub(r"\[default: (.*)\]", r"Default: \1.", text)
            text = re.sub(r"(?<![`\w])(--[\w=-]+)", r"`\1`", text)
            rows_of_options.append((linked(label, parameter.name, name), text))
        usage += ["[OPTIONS]"] if len(rows_of_options) >= len(usage) else []
        parts += [f"## `termsift {name}`", f"```text\n{' '.join(usage)}\n```", helps[name]]
        parts.append(table(("argument or option", "meaning"), rows_of_options))
    return joined(parts)


def filled(page: str) -> str:
    def fill(place: re.Match[str]) -> str:
        function, *words = place[2].split()
        return f"{place[1]}\n{globals()[function](*words)}\n\n{place[3]}"

    return PLACE.sub(fill, page)


if __name__ == "__main__":
    for path in FOLDER.glob("*.md"):
        path.write_text(filled(path.read_text("utf-8")), "utf-8")
