#include "cli/supervisor.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int wait_for(pid_t child, const sigset_t *awaited) {
    int ending = 0;
    while (waitpid(child, &ending, WNOHANG) == 0) {
        int number = 0;
        if (sigwait(awaited, &number) == 0 && number != SIGCHLD) kill(child, number);
    }
    return ending;
}

dnk_status dnk_cli_supervise(void (*clean_up)(const char *path), const char *path, dnk_error *err) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD};
    sigset_t awaited;
    sigset_t before;
    sigemptyset(&awaited);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&awaited, numbers[i]);
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, the child's status would be lost. */
    sigprocmask(SIG_BLOCK, &awaited, &before);
    const pid_t child = fork();
    if (child <= 0) {
        const dnk_status status = child < 0 ? dnk_cli_fail_errno(err, "start", "a process") : DNK_OK;
        if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return status;
    }
    const int ending = wait_for(child, &awaited);
    if (WIFEXITED(ending)) _exit(WEXITSTATUS(ending));
    clean_up(path);
    sigprocmask(SIG_SETMASK, &before, NULL);
    raise(WTERMSIG(ending));
    _exit(128 + WTERMSIG(ending));
}
