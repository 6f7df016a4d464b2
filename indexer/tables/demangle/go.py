"""Go's names. They are not mangled: even the `%2e` of `yaml%2ev2.Parse` is in its tracebacks."""


def as_printed(name: str) -> str:
    """As the runtime prints it: without type arguments, and without the linker's ABI suffix."""
    name = name.removesuffix(".abi0").removesuffix(".abiinternal") or name
    first, last = name.find("["), name.rfind("]")
    return f"{name[:first]}[...]{name[last + 1 :]}" if 0 <= first < last else name
