/* The flag --dim NAME=VALUE, which may repeat. */
#ifndef DNK_CLI_DIMS_H
#define DNK_CLI_DIMS_H

#include "api/tooling.h"
#include "cli/flags.h"

/* A group that fills a dnk_cli_list. */
extern const dnk_cli_flag dnk_cli_dim_flag[];

/* Refuses a name that comes twice. */
dnk_status dnk_cli_dims_check(const dnk_cli_list *dims, dnk_error *err);

/* One size for each item of a checked list. Free them after a failure too. */
dnk_status dnk_cli_dims_read(const dnk_cli_list *dims, dnk_tool_size **out, dnk_error *err);
void dnk_cli_dims_free(dnk_tool_size *sizes);

#endif
