#include "analysis/place/log/text.h"

#include <ctype.h>
#include <iconv.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum {
  MAX_PREFIX = 256,
  MAX_TEXT_FIELD = 512,
  MAX_LINE_FIELD = 1024,
  MAX_GAP = 256,
  MAX_DIGITS = 24
};

#define DATE "([0-9]{4}-)?[0-9]{2}-[0-9]{2}[ T]+"
#define TIME "[0-9]{2}:[0-9]{2}:[0-9]{2}([.,][0-9]+)?(Z|[+-][0-9:]{4,5})?"

// In the order in which they nest. `tag` is the group that holds a logcat tag.
static const struct {
  const char *expression;
  int tag;
} prefixes[] = {
    {"^\\[?(" DATE ")?" TIME "\\]?:? +"},
    {"^\\[ *[0-9]+\\.[0-9]+\\] +"},
    {"^[A-Z][a-z]{2} +[0-9]+ " TIME " [^ ]+ [^ :]+: "}, // the system's journal
    {"^([0-9]+\\.[0-9]+ +)?([a-z0-9_]+ +)?[0-9]+ +[0-9]+ [VDIWEF] ([^:]*):", 3},
    {"^([0-9]+-[0-9]+/[^ ]+ )?[VDIWEF]/([^:(]*)(\\( *[0-9]+\\))?:", 2},
    {"^[0-9]+-[0-9]+ +([^ ]+) +[^ ]+ +[VDIWEF]( |$)", 1},
    {"^[A-Za-z_]+ +[a-z][A-Za-z0-9_]*(\\.[A-Za-z0-9_]+)+ +[VDIWEF]  "},
    {"^(INFO|WARN|WARNING|ERROR|FATAL|VERBOSE):( \\[[^] ]+:[0-9]+\\])?"},
};

static const char *skip_margin(const char *at) {
  return at + strspn(at, " \t>|");
}

static const char *skip_prefixes(const regex_t *compiled, const char *line, bool *out_is_foreign) {
  line = skip_margin(line);
  for (size_t i = 0; i < OB_COUNT(prefixes); i++) {
    regmatch_t groups[4] = {{0, (regoff_t)strnlen(line, MAX_PREFIX)}};
    if (regexec(&compiled[i], line, OB_COUNT(groups), groups, REG_STARTEND) != 0) continue;
    const char *tag = line + groups[prefixes[i].tag].rm_so;
    if (prefixes[i].tag)
      *out_is_foreign = strncasecmp(tag, "tflite", 6) != 0 && strncasecmp(tag, "litert", 6) != 0;
    line = skip_margin(line + groups[0].rm_eo);
  }
  return line;
}

// PowerShell saves redirected output as UTF-16.
static ob_bytes to_utf8(ob_bytes bytes, ob_arena *arena) {
  if (bytes.size < 2 ||
      (memcmp(bytes.data, "\xff\xfe", 2) != 0 && memcmp(bytes.data, "\xfe\xff", 2) != 0))
    return bytes;
  size_t left = bytes.size, room = 2 * bytes.size;
  char *in = (char *)bytes.data, *start = OB_NEW(arena, char, room), *out = start;
  iconv_t converter = iconv_open("UTF-8//IGNORE", "UTF-16");
  iconv(converter, &in, &left, &out, &room);
  iconv_close(converter);
  return (ob_bytes){(const uint8_t *)start, (size_t)(out - start)};
}

static char *without_controls(ob_bytes bytes, ob_arena *arena) {
  char *text = OB_NEW(arena, char, bytes.size + 1), *out = text;
  if (!bytes.size) return text;
  for (const uint8_t *at = bytes.data, *end = at + bytes.size; at < end; at++) {
    size_t left = (size_t)(end - at);
    if (left > 1 && at[0] == '\033' && at[1] == '[') {
      for (at++; at + 1 < end && (isdigit(at[1]) || at[1] == ';');) at++;
      at += at + 1 < end;
    } else if (left > 2 && memcmp(at, "\xef\xbb\xbf", 3) == 0) {
      at += 2;
    } else if (left > 1 && memcmp(at, "\xc2\xa0", 2) == 0) {
      *out++ = ' ';
      at++;
    } else if (*at == '\r') { // adb on Windows ends lines with two of them and a line feed
      if (left == 1 || (at[1] != '\r' && at[1] != '\n')) *out++ = '\n';
    } else {
      *out++ = (char)(*at < ' ' && *at != '\n' ? ' ' : *at);
    }
  }
  return text;
}

const char *ob_log_clean(ob_bytes bytes, ob_arena *arena) {
  regex_t compiled[OB_COUNT(prefixes)];
  for (size_t i = 0; i < OB_COUNT(prefixes); i++)
    regcomp(&compiled[i], prefixes[i].expression, REG_EXTENDED);
  ob_arena scratch = {0};
  ob_buffer clean = {0};
  char *rest = without_controls(to_utf8(bytes, &scratch), &scratch);
  for (const char *line; (line = strsep(&rest, "\n"));) {
    bool is_foreign = false;
    line = skip_prefixes(compiled, line, &is_foreign);
    if (is_foreign) ob_buffer_append(&clean, &(char){OB_FOREIGN_LINE}, 1);
    ob_buffer_append(&clean, line, strlen(line));
    ob_buffer_append(&clean, "\n", 1);
  }
  ob_arena_clear(&scratch);
  for (size_t i = 0; i < OB_COUNT(prefixes); i++) regfree(&compiled[i]);
  return ob_buffer_finish(&clean, arena);
}

static const char *skip_space(const char *at) {
  for (int i = 0; i < MAX_GAP && isspace((unsigned char)*at); i++) at++;
  return at;
}

// With `is_wrapped`, it goes on past one line end.
static const char *read_number(const char *at, bool is_wrapped, double *out_number) {
  char digits[MAX_DIGITS + 1] = {0};
  if (!isdigit((unsigned char)*at)) return NULL;
  for (size_t length = 0; length < MAX_DIGITS; at++) {
    bool is_exponent = (*at == 'e' && at[1] == '+') || (*at == '+' && at[-1] == 'e');
    if (isdigit((unsigned char)*at) || is_exponent ||
        (*at == '.' && isdigit((unsigned char)at[1 + (at[1] == '\n')])))
      digits[length++] = *at;
    else if (*at == '\n' && is_wrapped)
      is_wrapped = false;
    else
      break;
  }
  *out_number = strtod(digits, NULL);
  return *out_number < 1e15 ? at : NULL;
}

// Each field tries its possible ends in turn, and recurses for the rest of the pattern.
static bool match_from(const char *pattern, const char *at, size_t field, ob_log_match *match);

static bool match_number(const char *pattern, const char *at, size_t field, ob_log_match *match) {
  // At a message's end, more digits belong to it only if they have their line to themselves.
  for (int is_wrapped = 1; is_wrapped >= 0; is_wrapped--) {
    const char *end = read_number(at, is_wrapped, &match->fields[field].number);
    if (!end || (is_wrapped && !*pattern && *end != '\n')) continue;
    match->fields[field].end = end;
    if (match_from(pattern, end, field + 1, match)) return true;
  }
  return false;
}

static bool match_text(const char *pattern, const char *at, char kind, size_t field,
                       ob_log_match *match) {
  if (kind == 'W' && !isupper((unsigned char)*at)) return false;
  for (size_t length = 0, breaks = 0; length < MAX_TEXT_FIELD && at[length] && breaks < 3;
       length++) {
    match->fields[field].end = at + length;
    if (match_from(pattern, at + length, field + 1, match)) return true;
    if (kind != 't' && !isalnum((unsigned char)at[length]) && !strchr("_-\n", at[length])) break;
    breaks += at[length] == '\n';
  }
  return false;
}

static bool match_from(const char *pattern, const char *at, size_t field, ob_log_match *match) {
  for (; *pattern && *pattern != '%'; pattern++) {
    if (*pattern == ' ') {
      at = skip_space(at);
      continue;
    }
    at += *at == '\n';
    if (tolower((unsigned char)*at++) != tolower((unsigned char)*pattern)) return false;
  }
  match->end = at;
  if (!*pattern) return true;
  match->fields[field].start = at;
  if (pattern[1] == 'n') return match_number(pattern + 2, skip_space(at), field, match);
  if (pattern[1] != 'l') return match_text(pattern + 2, at, pattern[1], field, match);
  for (size_t i = 0; i < MAX_LINE_FIELD && *at && *at != '\n'; i++) at++;
  match->end = match->fields[field].end = at;
  return true;
}

bool ob_log_matches(const char *pattern, const char *at, ob_log_match *out_match) {
  out_match->start = at;
  return match_from(pattern, at, 0, out_match);
}

const char *ob_log_words(const char *start, const char *end, ob_arena *arena) {
  char *words = OB_NEW(arena, char, (size_t)(end - start) + 1), *out = words;
  for (; start < end; start++)
    if (!isspace((unsigned char)*start))
      *out++ = *start;
    else if (out > words && out[-1] != ' ')
      *out++ = ' ';
  if (out > words && out[-1] == ' ') out[-1] = 0;
  return words;
}
