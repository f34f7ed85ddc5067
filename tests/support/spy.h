/* Watches the calls that an open model's back end gets, and makes one of them fail. */
#ifndef DNK_TESTS_SPY_H
#define DNK_TESTS_SPY_H

#include "backend/backend.h"

typedef struct spy {
    dnk_backend backend;
    const dnk_backend *inner;
    dnk_program *program;
    size_t steps;
    size_t tokens;
    size_t calls;          /* Steps, reads and writes. */
    size_t fault_call;     /* Counted from 1. It does its work, and then gives `fault`. */
    dnk_status fault;      /* DNK_DEVICE_ERROR at first. */
    dnk_sequence *cancels; /* If set, that call cancels this sequence instead. */
} spy;

/* The spy must outlive the model. */
void spy_attach(spy *self, const dnk_model *model);

/* Zeroes the counts, and sets `fault_call`. */
void spy_reset(spy *self, size_t fault_call);

#endif
