/* Launches on the simulated GPU. Each makes four callbacks, two of the runtime's and two of the
 * driver's. Linked with the shared cudart, a traced one goes through ktrace's wrapper as well. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>

#include "bench.h"
#include "launches.h"
#include "muted_cupti.h"

/* What nvcc has a program call for each kernel, as far as the simulator reads it. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __cudaRegisterFunction(void **binary, const void *host, const char *name);

static const char kernels[KERNELS];
static _Thread_local cudaStream_t stream;
static _Thread_local __typeof__(muted_cupti_mute) *mute;
static _Thread_local __typeof__(cudaLaunchKernel) *direct;

static void register_kernels(void)
{
    static char names[KERNELS][16];
    for (int i = 0; i < KERNELS; i++) {
        snprintf(names[i], sizeof names[i], "kernel_%d", i);
        __cudaRegisterFunction(NULL, &kernels[i], names[i]);
    }
}

void runtime_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_kernels);
    REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    /* ktrace has loaded it by now. Linked in, it would have shown ktrace the CUPTI behind it. */
    void *cupti = dlopen("libmuted.so", RTLD_NOW | RTLD_NOLOAD);
    REQUIRE(cupti);
    mute = dlsym(cupti, "muted_cupti_mute");
    void *cudart = dlopen(CUDART_NAME, RTLD_NOW | RTLD_NOLOAD);
    direct = cudart ? (__typeof__(direct))dlsym(cudart, "cudaLaunchKernel") : cudaLaunchKernel;
}

void runtime_launch(int count, bool traced)
{
    __typeof__(direct) launch = traced ? cudaLaunchKernel : direct;
    mute(!traced);
    for (int i = 0; i < count; i++)
        REQUIRE(launch(&kernels[i % KERNELS], (dim3){1, 1, 1}, (dim3){32, 1, 1}, NULL, 0, stream) ==
                cudaSuccess);
    mute(false);
}
