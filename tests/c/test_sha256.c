/* Against digests from coreutils' sha256sum, at each length where the padding changes. */
#include "harness.h"
#include "support/context.h"
#include "support/sha256.h"

static void check_digest(const char *data, size_t size, const char *wanted)
{
    Digest digest = sha256(data, size);
    char hex[2 * sizeof digest + 1];
    for (size_t j = 0; j < sizeof digest; j++)
        snprintf(hex + 2 * j, 3, "%02x", digest.bytes[j]);
    CHECK_STRING(hex, wanted);
}

int main(void)
{
    static const struct {
        size_t size; /* of a run of the letter a */
        const char *digest;
    } cases[] = {
        {0, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
        {1, "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"},
        {55, "9f4390f8d30c2dd92ec9f095b65e2b9ae9b0a925a5258e241c9f1e910f734318"},
        {56, "b35439a4ac6f0948b6d6f9e3c6af0f5f590ce20f1bde7090ef7970686ec6738a"},
        {63, "7d3e74a05d7db15bce4ad9ec0658ea98e3f06eeecf16b4c6fff2da457ddc2f34"},
        {64, "ffe054fe7ae0cb6dc65c3af9b61d5209f439851db43d0ba5997337df154668eb"},
        {119, "31eba51c313a5c08226adf18d4a359cfdfd8d2e816b13f4af952f7ea6584dcfb"},
        {120, "2f3d335432c70b580af0e8e1b3674a7c020d683aa5f73aaaedfdc55af904c21c"},
        {1000000, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"},
    };
    static char letters[1000000];
    memset(letters, 'a', sizeof letters);
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_digest(letters, cases[i].size, cases[i].digest);

    /* Long enough for the processor's instructions, misaligned, and with bytes that differ. */
    for (int i = 0; i < COUNT_OF(letters); i++)
        letters[i] = (char)(i % 251);
    check_digest(letters + 1, 100000, "98a2988cc89fffebece0bd7daadaee2d66ddb6276ca97ea06dba7ce964cab367");
    return test_status();
}
