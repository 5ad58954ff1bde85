#include "backend/device/address.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { SCHEME_LENGTH = 3, MAX_PORT = 65535 };

static bool has_scheme(const char *text) {
  return (strncmp(text, "ssh", SCHEME_LENGTH) == 0 || strncmp(text, "adb", SCHEME_LENGTH) == 0) &&
         (!text[SCHEME_LENGTH] || strchr(":,", text[SCHEME_LENGTH]));
}

const char *ob_address_find(const char *backend) {
  for (const char *at = strchr(backend, '@'); at; at = strchr(at + 1, '@'))
    if (has_scheme(at + 1) && (at == backend || at[-1] != '\\')) return at;
  return NULL;
}

static ob_error *check_part(const char *what, const char *part, const char *punctuation) {
  if (!*part) return ob_fail(OB_ERROR_USAGE, "the %s is empty", what);
  if (*part == '-') return ob_fail(OB_ERROR_USAGE, "a %s can't start with '-'", what);
  for (const unsigned char *next = (const unsigned char *)part; *next; next++)
    if (isascii(*next) && !isalnum(*next) && !strchr(punctuation, *next))
      return ob_fail(OB_ERROR_USAGE, "a %s can't hold '%c'", what, *next);
  return NULL;
}

static ob_error *check_port(const char *port) {
  long number = strtol(port, NULL, 10);
  if (!port[strspn(port, "0123456789")] && number > 0 && number <= MAX_PORT) return NULL;
  return ob_fail(OB_ERROR_USAGE, "the port '%s' is not a number from 1 to %d", port, MAX_PORT);
}

static ob_error *parse_ssh(char *host, ob_address *address) {
  char *at = strrchr(host, '@');
  if (at) {
    *at = '\0';
    address->user = host;
    host = at + 1;
    OB_TRY(check_part("user name", address->user, "._-+@"));
  }
  char *bracket = *host == '[' ? strchr(host, ']') : NULL;
  char *colon = strchr(bracket ? bracket : host, ':');
  if (colon) {
    *colon = '\0';
    address->port = colon + 1;
    OB_TRY(check_port(address->port));
  }
  if (bracket && !bracket[1]) {
    *bracket = '\0';
    host++;
  }
  address->host = host;
  return check_part("host name", host, "._-+:%");
}

static ob_error *parse(ob_arena *arena, const char *text, ob_address *address) {
  static const char separator[] = "://";
  *address = (ob_address){text, .is_adb = *text == 'a'};
  if (strcmp(text, "adb") == 0) return NULL;
  if (!has_scheme(text) || strncmp(text + SCHEME_LENGTH, separator, strlen(separator)) != 0)
    return ob_fail(OB_ERROR_USAGE, "there is no such kind of place");
  char *rest = ob_arena_format(arena, "%s", text + SCHEME_LENGTH + strlen(separator));
  if (*rest && rest[strlen(rest) - 1] == '/') rest[strlen(rest) - 1] = '\0';
  if (!address->is_adb) return parse_ssh(rest, address);
  // A serial is whatever the device calls itself, and reaches only adb's -s.
  address->host = rest;
  return check_part("serial", rest, " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~");
}

ob_error *ob_address_parse(ob_arena *arena, const char *text, ob_address *out_address) {
  return ob_error_hint(ob_error_context(parse(arena, text, out_address), "the place '@%s'", text),
                       "write @ssh://[USER@]HOST[:PORT], @adb or @adb://SERIAL; an IPv6 address "
                       "goes in brackets, and other oddities under a Host in ~/.ssh/config");
}
