"""A line of the input in which a form has found a frame."""

from typing import Literal

import msgspec

from symserver.process.model import ProcessModule
from symserver.text.form import KERNEL, Form, FrameSite


class FrameLine(msgspec.Struct, frozen=True, gc=False):
    input_line: int
    form: Form
    site: FrameSite
    follows_gap: bool  # since the previous frame, a line with an address was not read as a frame

    def module(self) -> ProcessModule:
        site = self.site
        stated = site.build_id.lower() if site.build_id else site.report.build_ids.get(site.module)
        # A kernel's modules are in the same debug package as the kernel.
        release = site.report.releases.get(KERNEL if site.is_kernel else site.module, "")
        if not site.is_kernel:
            return ProcessModule("file", site.module, stated, release=release)
        kind: Literal["kernel", "kernel_module"]
        kind = "kernel" if site.module == KERNEL else "kernel_module"
        return ProcessModule(kind, site.module, stated, release=release)
