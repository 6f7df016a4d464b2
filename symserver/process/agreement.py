"""Answers an address from the builds that the evidence has left, and only as far as it allows."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from symserver.process.batcher import AddressAnswer, Batcher, CodeAddress, unresolved
from symserver.process.judging import Identification
from symserver.wire.response import Frame, Result

BUILD_GUESSED = "build_guessed"
# Most addresses on which builds differ show it in the first few, and the rest need no decoding.
_BUILDS_AT_ONCE = 8
_UNVOUCHED = "The frames that prove build {} all lie at lower addresses than this one."
_NAMES_ONLY = "The builds that fit agree on the function, but not on the line."


def first_addresses(build: Identification, address: CodeAddress) -> Iterator[CodeAddress]:
    """What to fetch ahead of `agreed_answer`. The build of `address` is ignored."""
    return (_in_build(address, build_id) for build_id in build.build_ids[:_BUILDS_AT_ONCE])


def unidentified(build: Identification) -> AddressAnswer:
    """The answer where no build is left, or none was there to be checked."""
    return unresolved("build_mismatch" if build.evidence else "no_build_id", build.note)


def agreed_answer(
    batcher: Batcher,
    build: Identification,
    address: CodeAddress,
    look_up: Callable[[CodeAddress], AddressAnswer] | None = None,
) -> AddressAnswer:
    """`look_up` answers an address in one build, where that takes more than asking `batcher`."""
    look_up = look_up or batcher.__getitem__
    if not build.build_ids:
        return unidentified(build)
    is_vouched_for = address.symbol is not None or address.offset <= build.vouched_up_to
    if build.has_misfits and not is_vouched_for:
        return _withheld(build)
    if build.build_id:
        answer = look_up(_in_build(address, build.build_id))
        return qualified(build, answer, address.offset, address.symbol)
    agreed: Result | None = None
    for start in range(0, len(build.build_ids), _BUILDS_AT_ONCE):
        some = [_in_build(address, each) for each in build.build_ids[start:][:_BUILDS_AT_ONCE]]
        batcher.fetch(some)
        for each in some:
            answer = look_up(each)
            # A build without names cannot object, but only an address that fits is safe then.
            if answer.reason and is_vouched_for:
                continue
            if answer.reason or not (agreed := _common(agreed or answer.result, answer.result)):
                return _withheld(build)
    return _marked(AddressAnswer(agreed, None), build.note) if agreed else _withheld(build)


def _in_build(address: CodeAddress, build_id: str) -> CodeAddress:
    if address.basis.build_id == build_id:
        return address
    return address._replace(basis=address.basis._replace(build_id=build_id))


def _withheld(build: Identification) -> AddressAnswer:
    if build.build_id is None:
        return unresolved("ambiguous_build", build.note)
    return unresolved("build_mismatch", f"build {build.build_id} may not be it: {build.note}")


def qualified(
    build: Identification, answer: AddressAnswer, offset: int, symbol: str | None
) -> AddressAnswer:
    """Marks the answer of a build that the input did not state, unless it is well proven."""
    if build.found_by == "input":
        return answer
    result = answer.result
    if build.local_path and "module_unavailable" in result.reasons:
        return answer._replace(
            reason=f"build {build.build_id} is the file at that path, and is not stored:"
            f" run `symserver index` or `symserver upload` on {build.local_path}"
            " and its debug file"
        )
    if not result.frames:
        return answer
    if build.is_guess:
        return _marked(answer, build.note)
    function_start = offset - (result.symbol.offset if result.symbol else 0)
    if build.found_by == "option" or symbol or function_start <= build.proven_up_to:
        return answer
    return _marked(answer, _UNVOUCHED.format(build.build_id))


def _marked(answer: AddressAnswer, hint: str) -> AddressAnswer:
    result = answer.result
    reasons = [*result.reasons, BUILD_GUESSED]
    return answer._replace(result=replace(result, reasons=reasons, hint=result.hint or hint))


def _common(one: Result, other: Result) -> Result | None:
    """What two builds agree on: the frames with their lines, or else their names, or nothing."""
    if one is other:
        return one
    symbol = one.symbol if one.symbol == other.symbol else None
    if _places(one.frames) == _places(other.frames):
        frames = list(map(_common_frame, one.frames, other.frames))
        return replace(one, frames=frames, symbol=symbol)
    names: list[Frame] = []
    for ours, theirs in zip(reversed(one.frames), reversed(other.frames), strict=False):
        if ours.function != theirs.function:
            break
        names.insert(0, Frame(function=ours.function, inlined=ours.inlined))
    if not names:
        return None
    return replace(one, frames=names, symbol=symbol, reasons=["no_line_info"], hint=_NAMES_ONLY)


def _places(frames: Sequence[Frame]) -> list[tuple[str | None, str, int | None]]:
    """Releases are often built in different directories, so only a file's own name is compared."""
    return [(f.function, (f.file or "").rpartition("/")[2], f.line) for f in frames]


def _common_frame(one: Frame, other: Frame) -> Frame:
    return replace(
        one,
        file=one.file if one.file == other.file else (one.file or "").rpartition("/")[2],
        column=one.column if one.column == other.column else None,
        source=one.source if one.source == other.source else None,
    )
