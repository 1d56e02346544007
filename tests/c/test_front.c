/* The front end with no host: global names come from the top level of the file. */
#include "api_fixtures.h"

/* Ends a file whose top level makes `expression` meaningful. */
#define STORING(expression) "def kernel(out):\n    tl.store(out, " expression ")\n"
#define WITH_TL "import triton\nimport triton.language as tl\n"

static const struct {
    const char *source;
    double stored;
} programs[] = {
    {"import naiad.language as tl\n" STORING("3"), 3},
    {"lazy import triton.language as tl\nT = t'{x}'\nL = [*p for p in ((1, 2), (3,))]\n" STORING("sum(L)"), 6},
    {WITH_TL "N = 2\n@triton.jit\ndef f(n=N): return 10 * n + N\nN = 3\n" STORING("f()"), 23},
    {"from triton import language as tl\nfrom triton.language import full as f, int8\n" STORING("f((), 130, int8)"),
     -126},
    {"import triton.language\ntl = triton.language.core\n" STORING("triton.cdiv(7, 2) + triton.next_power_of_2(5)"),
     12},
    {WITH_TL "from triton.language import *\n" STORING("sum(arange(0, 4))"), 6},
    {WITH_TL "from triton.language.extra.cuda import libdevice as ld\n" STORING("ld.rint(2.5)"), 2},
    {WITH_TL "import math, torch\nfrom . import sibling\n" STORING("math.log2(N)") "N = tl.constexpr(math.ceil(7.5))\n",
     3},
    {WITH_TL "A, (B, *C) = 1, (2, 3, 4)\nA = A + B\nA *= 10\nD: tl.constexpr = A + len(C)\n" STORING("D"), 32},
    {WITH_TL "N = 1\nif N > 1:\n  N = 2\nelif True:\n  N = 3\nelse:\n  N = 4\nif __name__ == '__main__':\n  N = "
             "input()\n" STORING("N"),
     3},
    {WITH_TL "try:\n  from triton.language import abs as f\nexcept ImportError:\n  f = None\n" STORING("f(-2)"), 2},
    /* A jit function rounds a quotient towards zero, and plain Python rounds it down. */
    {WITH_TL "@triton.jit\ndef half(n):\n  m = n\n  return m // 2\n" STORING("half(-3)"), -1},
    {WITH_TL
     "from triton import jit as j\n@unknown(1)\n@j(noinline=True)\ndef half(n):\n  m = n\n  return m // 2\n" STORING(
         "half(-3)"),
     -1},
    {WITH_TL
     "def half(n):\n  m = n\n  return m // 2\njitted = triton.jit(half)\n" STORING("10 * jitted(-3) + half(-3)"),
     -12},
    {WITH_TL
     "@triton.constexpr_function\ndef primes(n):\n  found = ()\n  for p in range(2, n):\n    if any(p % q == 0 for q "
     "in found):\n"
     "      continue\n    found += (p,)\n  while found[-1] > 20:\n    found = found[:-1]\n  return found\n" STORING(
         "sum(primes(30))"),
     77},
    {WITH_TL "from triton.language import constexpr as C\ndef kernel(out):\n  n: C = -3\n  tl.store(out, n // 2)\n",
     -2},
    {WITH_TL "def kernel(out, *, n: tl.constexpr = LATER):\n  tl.store(out, n)\nLATER = 5\n", 5},
    {WITH_TL "def kernel(out):\n  total = 0\n  for i in range(9, 0, -1):\n    if i % 2: continue\n    if i < 4: "
             "break\n    total += i\n"
             "  while True:\n    total += 1\n    if total % 7 == 0:\n      tl.store(out, total)\n      return\n",
     21},
};

static const struct {
    const char *source, *signature, *report;
} mistakes[] = {
    {WITH_TL, "", "test.py has no function 'kernel'"},
    {WITH_TL "kernel = 3\n", "", "has no function 'kernel'"},
    {WITH_TL STORING("1"), "", "test.py:3:1: kernel is missing the argument 'out'"},
    {WITH_TL STORING("1"), "*fp64, i32", "has 1 parameter, but was given 2 arguments"},
    {WITH_TL "def kernel(N: tl.constexpr): pass\n", "i32", "test.py:3:12: 'N' must be known at compile time"},
    {WITH_TL "import torch\n" STORING("torch.pi"), "*fp64", "test.py:5:19: importing 'torch' needs Python"},
    {WITH_TL "class Mode: A = 1\n" STORING("Mode.A"), "*fp64", "the class 'Mode' needs Python"},
    {WITH_TL "N = 0\nfor i in range(3): N += i\n" STORING("N"), "*fp64",
     "bound in a loop at the top level needs Python"},
    {WITH_TL "A = B\nB = A\n" STORING("B"), "*fp64", "test.py:3:5: 'B' is not defined"},
    {WITH_TL "def f(): return N\nN = f()\n" STORING("N"), "*fp64", "nested more than"},
    {WITH_TL "I = tl.program_id(0)\n" STORING("I"), "*fp64", "only inside a kernel"},
    {WITH_TL "from triton.experimental import gluon\n" STORING("gluon.x"), "*fp64", "Gluon"},
    {WITH_TL STORING("tl.extern_elementwise()"), "*fp64", "extern_elementwise is not supported"},
};

static void test_programs(naiad_runtime *runtime)
{
    for (size_t i = 0; i < sizeof programs / sizeof programs[0]; i++) {
        naiad_kernel *kernel = kernel_from(runtime, definition_of(programs[i].source, "*fp64"));
        double stored = 0;
        naiad_argument arguments[] = {{.pointer = &stored}};
        naiad_launch_options launch = grid_of(1);
        naiad_error *error = NULL;
        naiad_launch(naiad_variant_get(kernel, NAIAD_TARGET_CHECK, arguments, &error), arguments, &launch, &error);
        require_no_error(error);
        CHECK_THAT(stored == programs[i].stored, "%g was stored, not %g, by\n%s", stored, programs[i].stored,
                   programs[i].source);
        naiad_kernel_free(kernel);
    }
}

static void test_mistakes(naiad_runtime *runtime)
{
    for (size_t i = 0; i < sizeof mistakes / sizeof mistakes[0]; i++) {
        naiad_definition definition = definition_of(mistakes[i].source, mistakes[i].signature);
        naiad_error *error = NULL;
        CHECK(!naiad_kernel_create(runtime, &definition, &error));
        CHECK_ERROR(error, INPUT, mistakes[i].report);
    }
}

int main(void)
{
    naiad_runtime *runtime = runtime_with_cache("");
    test_programs(runtime);
    test_mistakes(runtime);
    naiad_runtime_free(runtime);
    return test_status();
}
