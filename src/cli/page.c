#include "cli/page.h"

#include "report/html/page.h"

ob_views *ob_command_begin_page(const ob_options *options) {
  if (!options->html) return NULL;
  ob_views *views = OB_NEW(options->arena, ob_views, 1);
  *views = ob_views_create(!options->html_no_tensors);
  return views;
}

ob_error *ob_command_end_page(const ob_options *options, ob_views *views, ob_error *error) {
  if (!views) return error;
  if (!error) {
    ob_buffer page = {0};
    ob_views_add_causes(views, *options->record);
    ob_page_write(*options->record, views->json, &page);
    error = ob_command_write(options->html, &page);
    ob_buffer_clear(&page);
  }
  ob_views_clear(views);
  return error;
}
