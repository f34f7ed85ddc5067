#include "server/page.h"

const char server_page[] = "<!doctype html><title>Dunnock</title><p>The API is under /v1.\n";
const size_t server_page_size = sizeof server_page - 1;
