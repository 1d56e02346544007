"""tl.extra.cuda"""

import naiad.language as tl


def num_warps():
    return _num_warps()


def num_threads():
    return 32 * _num_warps()


def globaltimer():
    return tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", [], tl.int64, False, 1)


def smid():
    return tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", [], tl.int32, True, 1)


def gdc_wait():
    """A kernel whose launch may overlap the one before it has already waited, at its entry."""


def gdc_launch_dependents():
    _start_dependents()
