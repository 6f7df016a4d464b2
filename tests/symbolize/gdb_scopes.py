"""Runs inside gdb: prints what it knows of each frame's variables at the `addresses`."""

import json

import gdb


def frames_at(address):
    frames, variables = [], []
    block = gdb.block_for_pc(address)
    while block and not (block.is_static or block.is_global):
        for symbol in block:
            is_value = symbol.addr_class not in (gdb.SYMBOL_LOC_LABEL, gdb.SYMBOL_LOC_TYPEDEF)
            is_enumerator = symbol.is_constant and symbol.type.code == gdb.TYPE_CODE_ENUM
            is_foreign = symbol.is_function or symbol.addr_class == gdb.SYMBOL_LOC_UNRESOLVED
            if is_enumerator:
                is_enumerator = any(f.name == symbol.name for f in symbol.type.fields())
            if is_value and not is_enumerator and not is_foreign:
                variables.append([symbol.name, symbol.is_argument, str(symbol.type)])
        if block.function:
            frames.append(variables)
            variables = []
        block = block.superblock
    return frames


def report(addresses):
    answers = [
        {"frames": frames_at(a), "scope": gdb.execute(f"info scope *{a}", to_string=True)}
        for a in addresses
    ]
    print(json.dumps(answers))
