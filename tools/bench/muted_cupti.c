/* Stands between ktrace and the simulated CUPTI, whose other functions it inherits by linking. */
#include "muted_cupti.h"

#include <cupti.h>
#include <dlfcn.h>

static CUpti_CallbackFunc subscriber_callback;
static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_muted;

void muted_cupti_mute(bool muted)
{
    is_muted = muted;
}

static void CUPTIAPI relay(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                           const void *data)
{
    if (!is_muted)
        subscriber_callback(user, domain, id, data);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata)
{
    __typeof__(cuptiSubscribe) *subscribe = dlsym(RTLD_NEXT, "cuptiSubscribe");
    subscriber_callback = callback;
    return subscribe(subscriber, relay, userdata);
}
