// The page is the styles and scripts beside this file, around the report as data.
#include "report/html/page.h"

#include <openssl/evp.h>
#include <string.h>

#include "report/html/redact.h"

#define BEGIN(name) ".pushsection .rodata\n" #name ":\n"
#define PART(file) ".incbin \"report/html/" file "\"\n"
#define END ".byte 0\n.popsection\n"

// clang-format off
__asm__(BEGIN(ob_page_style)
        PART("theme.css") PART("page.css") PART("widgets.css") PART("charts.css")
        PART("explorer.css") PART("survey.css")
        END);
// One scope, in which each file uses only those before it.
__asm__(BEGIN(ob_page_script)
        PART("dom.js") PART("words.js") PART("widgets.js") PART("axes.js") PART("colours.js")
        PART("maps.js") PART("charts.js") PART("plate.js") PART("network.js") PART("lanes.js")
        PART("explorer.js") PART("findings.js") PART("flips.js") PART("diff_run.js")
        PART("diff.js") PART("quant.js") PART("place.js") PART("survey.js") PART("main.js")
        END);
// clang-format on
extern const char ob_page_style[] __attribute__((visibility("hidden")));
extern const char ob_page_script[] __attribute__((visibility("hidden")));

// The policy allows these very bytes, and so nothing that a name could bring in.
static void append_hash(ob_buffer *page, const char *text) {
  unsigned char digest[EVP_MAX_MD_SIZE], encoded[2 * EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_Digest(text, strlen(text), digest, &size, EVP_sha256(), NULL);
  EVP_EncodeBlock(encoded, digest, (int)size);
  ob_buffer_printf(page, "'sha256-%s'", encoded);
}

// Only a '<' can end the element or open a comment, and JSON has it only inside strings.
static int append_escaped(const char *text, size_t size, void *page) {
  for (const char *at; (at = memchr(text, '<', size)); text = at + 1) {
    ob_buffer_append(page, text, (size_t)(at - text));
    ob_buffer_printf(page, "\\u003c");
    size -= (size_t)(at - text) + 1;
  }
  ob_buffer_append(page, text, size);
  return 0;
}

static void append_data(ob_buffer *page, const char *id, const json_t *json) {
  ob_buffer_printf(page, "<script type=\"application/json\" id=\"%s\">", id);
  json_dump_callback(json, append_escaped, page, JSON_COMPACT | JSON_REAL_PRECISION(9));
  ob_buffer_printf(page, "</script>\n");
}

void ob_page_write(const json_t *report, const json_t *views, ob_buffer *page) {
  ob_buffer_printf(page, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                         "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src "
                         "'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src ");
  append_hash(page, ob_page_style);
  ob_buffer_printf(page, "; script-src ");
  append_hash(page, ob_page_script);
  ob_buffer_printf(page,
                   "\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                   "<meta name=\"generator\" content=\"opblame " OB_VERSION "\">\n"
                   "<link rel=\"icon\" href=\"data:,\">\n<title>opblame</title>\n"
                   "<style>%s</style>\n</head>\n<body>\n<noscript>This report needs JavaScript. "
                   "Save the file, and open it in a browser.</noscript>\n",
                   ob_page_style);
  json_t *bare =
      json_is_true(json_object_get(views, "has_tensors")) ? NULL : ob_report_redacted(report);
  append_data(page, "report", bare ? bare : report);
  json_decref(bare);
  append_data(page, "views", views);
  ob_buffer_printf(page, "<script>%s</script>\n</body>\n</html>\n", ob_page_script);
}
