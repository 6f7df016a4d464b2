"""Go's names, which need no demangling. Go itself prints escapes, as in `yaml%2ev2.Parse`."""


def as_printed(name: str) -> str:
    """Drops the type arguments and the linker's ABI suffix, as Go's runtime does in a traceback."""
    name = name.removesuffix(".abi0").removesuffix(".abiinternal") or name
    first, last = name.find("["), name.rfind("]")
    return f"{name[:first]}[...]{name[last + 1 :]}" if 0 <= first < last else name
