"""Export a model with AOTInductor, under whichever compiler `import triton` finds; then check and time exports.

Needs a card, and torchvision for the ResNet. Running an export imports neither Triton nor Naiad.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

SAMPLING = 97  # of the output's elements, every so many are compared
TOLERANCE = 0.02  # of their norm, in bf16
ROUNDS, CALLS = 15, 10


def export(name, path, is_quick):
    import torch
    import training

    torch.manual_seed(0)
    model, inputs, *_ = getattr(training, name)()
    model, inputs = model.eval().bfloat16(), inputs.bfloat16() if inputs.is_floating_point() else inputs
    quick = {
        "triton.autotune_pointwise": False,
        "aot_inductor.compile_wrapper_opt_level": "O0",
        "aot_inductor.precompile_headers": False,
        "cpp.vec_isa_ok": False,  # probing the processor takes several compilations, and serves only CPU kernels
    }
    with torch.no_grad():
        torch.save((inputs, model(inputs).flatten()[::SAMPLING].float()), path.with_suffix(".case"))
        program = torch.export.export(model, (inputs,))
        settings = quick if is_quick else {}
        torch._inductor.aoti_compile_and_package(program, package_path=str(path), inductor_configs=settings)


def run(paths):
    """Takes turns among the exports. Gives whether all are right."""
    sys.modules.update(triton=None, naiad=None)
    import torch

    def milliseconds(model, inputs):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            model.run([inputs])
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / CALLS * 1e3

    cases, errors = [], []
    for path in paths:
        model = torch._C._aoti.AOTIModelPackageLoader(str(path), "model", False, 1, -1)
        inputs, wanted = torch.load(path.with_suffix(".case"))
        got = model.run([inputs])[0].flatten()[::SAMPLING].float()
        cases.append((model, inputs))
        errors.append(((got - wanted).norm() / wanted.norm()).item())
    rounds = [[milliseconds(*case) for case in cases] for _ in range(ROUNDS)]
    for path, error, times in zip(paths, errors, zip(*rounds, strict=True), strict=True):
        verdict = "ok   " if error < TOLERANCE else "WRONG"
        print(f"{path.stem:20} {verdict} err {error:.1e}  {statistics.median(times):7.4f} ms, at best {min(times):.4f}")
    return all(error < TOLERANCE for error in errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["gpt", "resnet", "run"], help="a model to export, or run")
    parser.add_argument("paths", type=Path, nargs="+", help="the .pt2 file to write, or those to run")
    parser.add_argument("--quick", action="store_true", help="tune no pointwise kernel, and do not optimize the C++")
    args = parser.parse_args()
    if args.action == "run":
        return not run(args.paths)
    export(args.action, args.paths[0], args.quick)


if __name__ == "__main__":
    sys.exit(main())
