"""tl.extra.cuda"""

import naiad.language as tl


def num_warps():
    return _num_warps()


def num_threads():
    return 32 * _num_warps()


def globaltimer():
    return _clock()


def smid():
    return tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", [], tl.int32, True, 1)


def gdc_wait():
    _await_earlier()


def gdc_launch_dependents():
    _start_dependents()


def convert_custom_float8_sm80(arg, dst_ty, fp_downcast_rounding=None):
    return arg.to(dst_ty, fp_downcast_rounding)


def convert_custom_float8_sm70(arg, dst_ty, fp_downcast_rounding=None):
    return arg.to(dst_ty, fp_downcast_rounding)
