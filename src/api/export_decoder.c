#include "api/export.h"

dnk_status dnk_export_decoder(dnk_export_job *job, dnk_error *err) {
    DNK_TRY(dnk_packer_import(&job->packer, err));
    return dnk_fail(err, DNK_UNSUPPORTED, "this version cannot export language models");
}
