/* One thread runs the model for all requests. Each round it gives free slots to those that wait, runs one chunk of one
 * prompt, and decodes a token of every reply in one batch. It never waits for a client. */
#ifndef DNK_SERVER_SCHEDULER_H
#define DNK_SERVER_SCHEDULER_H

#include "server/answer.h"
#include "server/server.h"

typedef struct dnk_server_scheduler dnk_server_scheduler;
typedef struct dnk_server_job dnk_server_job;

/* Both arguments must outlive it. */
dnk_status dnk_server_scheduler_create(const dnk_server_model *model, const dnk_server_options *options,
                                       dnk_server_scheduler **out, dnk_error *err);

/* Fails every job, present and future, and ends the thread. */
void dnk_server_scheduler_stop(dnk_server_scheduler *scheduler);

/* Once it has stopped and its jobs are destroyed. */
void dnk_server_scheduler_destroy(dnk_server_scheduler *scheduler);

void dnk_server_scheduler_count(dnk_server_scheduler *scheduler, size_t *out_active, size_t *out_waiting);

/* Queues the request, which must outlive the job. Returns NULL if it is refused. */
dnk_server_job *dnk_server_job_create(dnk_server_scheduler *scheduler, const dnk_server_request *request,
                                      dnk_server_problem *problem);

/* Waits up to `seconds` for output, and replaces the contents of `out` with it. Returns whether the job has ended;
 * if it has failed, `problem` says why. */
bool dnk_server_job_take(dnk_server_job *job, double seconds, dnk_server_text *out, dnk_server_problem *problem);

/* Stops its work, which takes a chunk's time at most. Accepts NULL. */
void dnk_server_job_destroy(dnk_server_job *job);

#endif
