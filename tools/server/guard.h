/* Who may ask. A web page can make a browser send requests to a local port: from its own origin, or under a name of its
 * own that it has pointed here. Headers that a request lacks are NULL. */
#ifndef DNK_SERVER_GUARD_H
#define DNK_SERVER_GUARD_H

#include "server/problem.h"
#include "server/server.h"

bool dnk_server_check_host(const dnk_server_options *options, const char *host, dnk_server_problem *problem);
bool dnk_server_check_origin(const dnk_server_options *options, const char *host, const char *origin,
                             dnk_server_problem *problem);
bool dnk_server_check_key(const dnk_server_options *options, const char *authorization, dnk_server_problem *problem);

/* Whether pages of this other origin may read our answers. */
bool dnk_server_shares_with(const dnk_server_options *options, const char *origin);

#endif
