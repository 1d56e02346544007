"""Compare Naiad's syntax trees with those of the running CPython: kinds, values and positions.

python tests/python/cpython_oracle.py build/dump_tree FILE_OR_FOLDER...
"""

import ast
import math
import os
import re
import struct
import subprocess
import sys
import warnings
from pathlib import Path

OPERATORS = dict(
    pair.split(":")
    for pair in """Add:ADD Sub:SUB Mult:MUL MatMult:MATMUL Div:DIV FloorDiv:FLOOR_DIV Mod:MOD Pow:POW LShift:SHL
    RShift:SHR BitAnd:BIT_AND BitOr:BIT_OR BitXor:BIT_XOR UAdd:PLUS USub:NEG Invert:INVERT Not:NOT And:AND Or:OR Eq:EQ
    NotEq:NE Lt:LT LtE:LE Gt:GT GtE:GE Is:IS IsNot:IS_NOT In:IN NotIn:NOT_IN""".split()
)
SCALARS = "op passing is_async text integer integer_high real".split()
CHILDREN = "value left right test target annotation items body orelse finally decorators type_params".split()

# CPython's class, our kind, and our fields; `ours=theirs` where the names differ.
RENAMINGS = """
    Module MODULE body; Name NAME text=id; Tuple TUPLE items=elts; List LIST items=elts; Set SET items=elts;
    ListComp LIST_COMP value=elt items=generators; SetComp SET_COMP value=elt items=generators;
    GeneratorExp GENERATOR value=elt items=generators; comprehension COMP_FOR target value=iter items=ifs is_async;
    UnaryOp UNARY op value=operand; BinOp BINARY left op right; BoolOp LOGICAL op items=values;
    IfExp CONDITIONAL left=body test right=orelse; NamedExpr NAMED target value; Lambda LAMBDA items=args value=body;
    Attribute ATTRIBUTE value text=attr; Subscript SUBSCRIPT value right=slice;
    Slice SLICE left=lower right=upper value=step; keyword KEYWORD text=arg value; Starred STARRED value;
    Await AWAIT value; Yield YIELD value; YieldFrom YIELD_FROM value; Expr EXPRESSION value;
    Assign ASSIGN items=targets value; AugAssign AUG_ASSIGN target op value;
    AnnAssign ANN_ASSIGN target annotation value; If IF test body orelse; For FOR target value=iter body orelse;
    While WHILE test body orelse; Return RETURN value; Break BREAK; Continue CONTINUE; Pass PASS;
    Assert ASSERT test value=msg; Raise RAISE value=exc right=cause; Delete DELETE items=targets;
    Import IMPORT items=names; ImportFrom IMPORT_FROM integer=level text=module items=names;
    FunctionDef DEF text=name items=args annotation=returns body decorators=decorator_list type_params;
    ClassDef CLASS text=name body decorators=decorator_list type_params; Call CALL value=func;
    With WITH items body; withitem WITH_ITEM value=context_expr target=optional_vars;
    Try TRY body items=handlers orelse finally=finalbody; ExceptHandler EXCEPT value=type text=name body;
    Match MATCH value=subject items=cases; match_case CASE target=pattern test=guard body;
    MatchSequence SEQUENCE items=patterns; TypeVar PARAMETER text=name annotation=bound value=default_value"""
RENAMED = {row[0]: row[1:] for row in map(str.split, RENAMINGS.split(";"))}


def node(kind, origin=None, **fields):
    """`origin` gives the position."""
    return {"kind": kind, "origin": origin, **fields}


def name(identifier):
    return node("NAME", text=identifier or "_")


def constant(value, origin=None):
    if value is None or value is ...:
        return node("NONE" if value is None else "ELLIPSIS", origin)
    if isinstance(value, bool):
        return node("BOOL", origin, integer=int(value))
    if isinstance(value, int):
        real = float(value) if value < 2**1024 - 2**970 else math.inf
        high, low = divmod(value if value < 2**128 else 0, 2**64)
        return node("INT", origin, integer=low, integer_high=high, real=real)
    if isinstance(value, float):
        return node("FLOAT", origin, real=value)
    if isinstance(value, complex):
        return node("IMAGINARY", origin, real=value.imag)
    return node("STRING" if isinstance(value, str) else "BYTES", origin, text=value)


def parameters(n):
    positional = [(a, 1) for a in n.posonlyargs] + [(a, 0) for a in n.args]
    defaults = [None] * (len(positional) - len(n.defaults)) + n.defaults
    rows = [(a, passing, default) for (a, passing), default in zip(positional, defaults, strict=True)]
    rows.append((n.vararg, 3, None))
    rows += [(a, 2, default) for a, default in zip(n.kwonlyargs, n.kw_defaults, strict=True)]
    rows.append((n.kwarg, 4, None))
    return [node("PARAMETER", a, text=a.arg, passing=p, annotation=a.annotation, value=d) for a, p, d in rows if a]


def pairs(keys, values):
    return [node("PAIR", left=key, right=value) for key, value in zip(keys, values, strict=True)]


def alternatives(patterns):
    *rest, last = patterns
    return node("BINARY", op=ast.BitOr(), left=alternatives(rest), right=last) if rest else convert(last)


def fstring(n, kind="FSTRING"):
    parts = []
    for part in n.values:
        if not isinstance(part, ast.Constant):
            parts.append(convert(part))
        elif parts and parts[-1]["kind"] == "STRING":
            parts[-1]["text"] += part.value
        elif part.value:
            parts.append(constant(part.value))
    return node(kind, n, items=parts)


def replacement_field(n):
    return node("FORMAT", value=n.value, integer=max(n.conversion, 0), right=n.format_spec)


def comparison(n):
    links = [node("COMPARISON", op=op, value=value) for op, value in zip(n.ops, n.comparators, strict=True)]
    return node("COMPARE", n, left=n.left, items=links)


def class_pattern(n):
    keywords = [node("KEYWORD", text=key, value=p) for key, p in zip(n.kwd_attrs, n.kwd_patterns, strict=True)]
    return node("CALL", value=n.cls, items=n.patterns + keywords)


RESHAPED = {
    "Constant": lambda n: constant(n.value, n),
    "JoinedStr": fstring,
    "TemplateStr": lambda n: fstring(n, "TEMPLATE"),
    "FormattedValue": replacement_field,
    "Interpolation": replacement_field,
    "Dict": lambda n: node("DICT", n, items=pairs(n.keys, n.values)),
    "DictComp": lambda n: node(
        "DICT_COMP", n, value=pairs([n.key], [n.value]) if n.value else pairs([None], [n.key]), items=n.generators
    ),
    "Compare": comparison,
    "Global": lambda n: node("GLOBAL", n, items=[name(identifier) for identifier in n.names]),
    "Nonlocal": lambda n: node("NONLOCAL", n, items=[name(identifier) for identifier in n.names]),
    "alias": lambda n: node("ALIAS", n, text=n.name, target=n.asname and name(n.asname)),
    "arguments": parameters,
    "TypeAlias": lambda n: node("TYPE_ALIAS", n, text=n.name.id, type_params=n.type_params, value=n.value),
    "TypeVarTuple": lambda n: node("PARAMETER", n, text=n.name, passing=3, value=getattr(n, "default_value", None)),
    "ParamSpec": lambda n: node("PARAMETER", n, text=n.name, passing=4, value=getattr(n, "default_value", None)),
    "MatchValue": lambda n: convert(n.value),
    "MatchSingleton": lambda n: constant(n.value),
    "MatchMapping": lambda n: node(
        "DICT", items=pairs(n.keys, n.patterns) + (pairs([None], [name(n.rest)]) if n.rest else [])
    ),
    "MatchClass": class_pattern,
    "MatchStar": lambda n: node("STARRED", value=name(n.name)),
    "MatchAs": lambda n: node("NAMED", value=n.pattern, target=name(n.name)) if n.pattern else name(n.name),
    "MatchOr": lambda n: alternatives(n.patterns),
}


def convert(n):
    theirs = type(n).__name__
    if theirs in RESHAPED:
        return RESHAPED[theirs](n)
    kind, *fields = RENAMED[theirs.removeprefix("Async").removesuffix("Star")]
    result = node(kind, n, is_async=int(theirs.startswith("Async")))
    result.update({field.split("=")[0]: getattr(n, field.split("=")[-1], None) for field in fields})
    if kind in ("CALL", "CLASS"):
        arguments = (n.args if kind == "CALL" else n.bases) + n.keywords
        result["items"] = sorted(arguments, key=lambda argument: (argument.lineno, argument.col_offset))
    if theirs == "TryStar":
        result["items"] = [convert(handler) | {"integer": 1} for handler in n.handlers]
    return result


def scalar_text(field, value):
    if field == "op":
        return OPERATORS[type(value).__name__]
    if field == "real":
        return struct.unpack("Q", struct.pack("d", value))[0]
    if field == "text":
        data = value if isinstance(value, bytes) else value.encode("utf-8", "surrogatepass")
        return re.sub(rb"[^*-~]", lambda match: b"%%%02X" % match[0][0], data).decode()
    return value


def write(out, prefix, n, with_positions):
    n = convert(n) if isinstance(n, ast.AST) else n
    if isinstance(n, list):
        for item in n:
            write(out, prefix, item, with_positions)
        return
    kind, origin = n["kind"], n["origin"]
    out.append(f"{prefix}({kind}")
    if with_positions and hasattr(origin, "lineno"):
        out.append(f"@{origin.lineno}:{origin.col_offset + 1}")
    out += [f" {field}={scalar_text(field, n[field])}" for field in SCALARS if n.get(field)]
    inner = with_positions and kind not in ("FSTRING", "TEMPLATE")
    for field in CHILDREN:
        if n.get(field):
            write(out, f" {field}=", n[field], inner and (kind, field) != ("CASE", "target"))
    out.append(")")


def expected_tree(data):
    """None if CPython refuses the source."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            tree = ast.parse(data)
        except (SyntaxError, ValueError):
            return None
    out = []
    write(out, "", tree, True)
    return "".join(out)


def comparable(tree, data):
    # CPython does not say whether a sequence pattern had round or square brackets, and we keep \N{...} as written.
    tree = re.sub(r"\((TUPLE|LIST)\b(?!@)", "(SEQUENCE", tree)
    return re.sub(r"(STRING\S*) text=[^ )]*", r"\1", tree) if b"\\N{" in data else tree


def disagreements(dump_tree, paths):
    """For each file on which the two parsers differ, its path and the first difference."""
    listing = b"".join(os.fsencode(path) + b"\n" for path in paths)
    lines = subprocess.run([dump_tree], input=listing, stdout=subprocess.PIPE, check=True).stdout.split(b"\n")[:-1]
    for path, line in zip(paths, lines, strict=True):
        data, ours = Path(path).read_bytes(), line.decode()
        theirs = expected_tree(data)
        if theirs is None and ours.startswith("error"):
            continue
        ours, theirs = comparable(ours, data), comparable(theirs or "a syntax error", data)
        if ours != theirs:
            start = max(len(os.path.commonprefix([ours, theirs])) - 60, 0)
            yield f"{path}\n  Naiad:   {ours[start : start + 160]}\n  CPython: {theirs[start : start + 160]}"


def main(dump_tree, *places):
    sys.setrecursionlimit(10000)
    paths = [path for place in map(Path, places) for path in (sorted(place.rglob("*.py")) or [place])]
    count = 0
    for start in range(0, len(paths), 100):
        for difference in disagreements(dump_tree, paths[start : start + 100]):
            print(difference)
            count += 1
    print(f"{len(paths)} files, {count} disagreements")
    return count != 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
