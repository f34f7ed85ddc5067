/* How long a job that wants the device 60 times a second, as a screen does, waits while a prompt goes in. The job has
 * its own thread, context and queue, at normal priority. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "platform/clock.h"
#include "techniques.h"

enum { FRAME_NS = 1000000000 / 60, PIXELS = 256 * 256, MOST_FRAMES = 1 << 16 };

typedef struct screen {
    dnk_cl_context *context;
    cl_program program;
    cl_kernel kernel;
    cl_mem pixels;
    pthread_t thread;
    atomic_bool stop;
    size_t count;
    double delays[MOST_FRAMES]; /* Milliseconds from when a frame was due until one was drawn. */
} screen;

static void screen_open(screen *s) {
    const char *source = "__kernel void draw(__global uint *pixels) { pixels[get_global_id(0)] = get_global_id(0); }";
    dnk_cl_device device;
    CHECK(dnk_cl_device_find(false, &device, &bench_error));
    const dnk_program_options options = {.priority = DNK_PRIORITY_NORMAL};
    CHECK(dnk_cl_context_create(&device, dnk_cl_variant_at(&device, 0), &options, &s->context, &bench_error));
    CHECK(dnk_cl_buffer_create(s->context, PIXELS * sizeof(cl_uint), "a frame", &s->pixels, &bench_error));
    const dnk_cl_api *cl = s->context->cl;
    cl_int code = CL_SUCCESS;
    s->program = cl->CreateProgramWithSource(s->context->handle, 1, &source, NULL, &code);
    if (code == CL_SUCCESS) code = cl->BuildProgram(s->program, 1, &device.id, "", NULL, NULL);
    if (code == CL_SUCCESS) s->kernel = cl->CreateKernel(s->program, "draw", &code);
    if (code == CL_SUCCESS) code = cl->SetKernelArg(s->kernel, 0, sizeof(cl_mem), &s->pixels);
    CHECK(dnk_cl_status(code, "prepare the competing job", &bench_error));
}

static void screen_close(screen *s) {
    s->context->cl->ReleaseKernel(s->kernel);
    s->context->cl->ReleaseProgram(s->program);
    dnk_cl_release(s->context, s->pixels);
    dnk_cl_context_destroy(s->context);
}

static void draw(const screen *s) {
    const dnk_cl_context *context = s->context;
    cl_int code =
        context->cl->EnqueueNDRangeKernel(context->queue, s->kernel, 1, NULL, &(size_t){PIXELS}, NULL, 0, NULL, NULL);
    if (code == CL_SUCCESS) code = context->cl->Finish(context->queue);
    CHECK(dnk_cl_status(code, "draw a frame", &bench_error));
}

/* Every frame that falls due during a wait counts, or one long stall would weigh as little as a short one. */
static void *refresh(void *opaque) {
    screen *s = opaque;
    uint64_t due = dnk_clock_ns();
    do {
        const struct timespec wake = {(time_t)(due / 1000000000), (long)(due % 1000000000)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        draw(s);
        for (const uint64_t now = dnk_clock_ns(); due <= now && s->count < MOST_FRAMES; due += FRAME_NS) {
            s->delays[s->count++] = (double)(now - due) / 1e6;
        }
    } while (!s->stop && s->count < MOST_FRAMES);
    return NULL;
}

static void screen_start(screen *s) {
    s->count = 0;
    s->stop = false;
    if (pthread_create(&s->thread, NULL, refresh, s) != 0) abort();
}

/* Prints the middle cells of a row. */
static void screen_stop(screen *s) {
    s->stop = true;
    pthread_join(s->thread, NULL);
    size_t late = 0;
    for (size_t i = 0; i < s->count; i++) late += s->delays[i] > FRAME_NS / 1e6;
    const double median = quantile(s->delays, s->count, 0.5);
    printf("| %.2f | %.2f | %.2f | %zu of %zu ", median, quantile(s->delays, s->count, 0.95), s->delays[s->count - 1],
           late, s->count);
}

static void compete(const setup *given, screen *s, const char *name, float responsiveness) {
    engine e = engine_open(given, responsiveness, NULL);
    engine_append(&e, 0, 0, given->prompt); /* The pacer learns the kernels' times. */
    screen_start(s);
    const uint64_t start = dnk_clock_ns();
    for (size_t round = 0; round < given->rounds; round++) engine_append(&e, 0, 0, given->prompt);
    const double speed = 1e3 * (double)(given->rounds * given->prompt) / milliseconds_since(start);
    printf("| %s ", name);
    screen_stop(s);
    printf("| %.1f |\n", speed);
    engine_close(&e);
}

void compare_responsiveness(const setup *given) {
    static const struct {
        const char *name;
        float milliseconds;
    } settings[] = {{"2 ms", 2}, {"8 ms", 8}, {"32 ms", 32}, {"Unbounded", 1e9F}};
    static screen s;
    screen_open(&s);
    draw(&s);
    printf("\n## A competing 60 Hz job, on %s\n\n| Responsiveness | Median delay, ms | 95th percentile | Longest | "
           "Frames missed | Prefill, tokens/s |\n|---|---|---|---|---|---|\n| No model runs ",
           s.context->device.name);
    screen_start(&s);
    nanosleep(&(struct timespec){1, 0}, NULL);
    screen_stop(&s);
    printf("| |\n");
    for (size_t i = 0; i < DNK_COUNT_OF(settings); i++) compete(given, &s, settings[i].name, settings[i].milliseconds);
    screen_close(&s);
}
