// opblame completion: scripts for bash, zsh and fish, made from the tables.
#include <string.h>

#include "backend/table.h"
#include "base/choices.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "oracle/profile.h"

// What can stand in one place of a command line.
typedef struct candidates {
  const char *words; // with spaces between, and none that needs quoting; or NULL
  bool are_files;
} candidates;

// One that a path must follow ends with its colon.
static const char *backend_words(ob_arena *arena) {
  ob_buffer words = {0};
  for (const ob_backend *row = ob_backends; row < ob_backends + ob_backend_count; row++)
    ob_buffer_printf(&words, "%s%s%s ", row->name, row->usage[strlen(row->name)] == ':' ? ":" : "",
                     row->variant ? row->variant : "");
  for (size_t i = 0; i < ob_profile_count; i++)
    ob_buffer_printf(&words, "%soracle:%s", i ? " " : "", ob_profiles[i].name);
  return ob_buffer_finish(&words, arena);
}

static candidates values_of(const ob_option *option, ob_arena *arena) {
  if (ob_option_takes(option, "BACKEND")) return (candidates){backend_words(arena)};
  if (ob_option_takes(option, "|")) {
    char *words = ob_arena_format(arena, "%s", option->placeholder);
    for (char *bar; (bar = strchr(words, '|'));) *bar = ' ';
    return (candidates){words};
  }
  static const char *const files[] = {"PATH", "FILE", "FOLDER", "OTHER"};
  bool are_files = option->type == OB_OPTION_OUTPUT || option->type == OB_OPTION_FOLDER;
  for (size_t i = 0; i < OB_COUNT(files); i++) are_files |= ob_option_takes(option, files[i]);
  return (candidates){NULL, are_files};
}

static candidates operands_of(const ob_command *command, ob_arena *arena) {
  if (!command->operand_at) return (candidates){NULL, strstr(command->usage, "MODEL") != NULL};
  ob_buffer words = {0};
  for (size_t i = 0; command->operand_at(i); i++)
    ob_buffer_printf(&words, "%s%s", i ? " " : "", command->operand_at(i));
  return (candidates){ob_buffer_finish(&words, arena)};
}

static void print_bash_action(candidates offered) {
  printf(") words='%s' files=%s ;;\n", offered.words ? offered.words : "",
         offered.are_files ? "yes" : "");
}

static void print_bash_command(const ob_command *command, ob_arena *arena) {
  const ob_option *const *options = ob_options_list(command, arena);
  for (const ob_option *const *at = options; *at; at++) {
    if ((*at)->type == OB_OPTION_FLAG) continue;
    printf("    '%s --%s '*", command->name, (*at)->name);
    if ((*at)->letter) printf(" | '%s -%c '*", command->name, (*at)->letter);
    print_bash_action(values_of(*at, arena));
  }
  printf("    '%s '*' -'*) words='--help", command->name);
  for (; *options; options++) printf(" --%s", (*options)->name);
  printf("' ;;\n    '%s '*", command->name);
  print_bash_action(operands_of(command, arena));
}

// COMP_WORDS is split at colons and equals signs too, so this reads the line itself.
static void print_bash(ob_arena *arena) {
  fputs("_opblame() {\n"
        "  local line=${COMP_LINE:0:COMP_POINT} words= files= before\n"
        "  local word=${line##*[[:space:]]}\n"
        "  read -ra before <<<\"${line%\"$word\"}\"\n"
        "  local command=${before[1]-} option=${before[${#before[@]} - 1]}\n"
        "  if [[ $word == --*=* ]]; then option=${word%%=*} word=${word#*=}; fi\n"
        "  case \"$command $option $word\" in\n"
        "    ' '*) words='--help --version",
        stdout);
  for (size_t i = 0; i < ob_command_count; i++) printf(" %s", ob_commands[i]->name);
  puts("' ;;");
  for (size_t i = 0; i < ob_command_count; i++) print_bash_command(ob_commands[i], arena);
  puts("  esac\n"
       "  if [[ $words && $word == *:* && \" $words \" == *\" ${word%%:*}: \"* ]]; then\n"
       "    words= files=yes\n"
       "  fi\n"
       "  COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n"
       "  if [[ ${COMPREPLY[*]-} == *: ]]; then compopt -o nospace 2>/dev/null; fi\n"
       "  if [[ $word == *:* && $COMP_WORDBREAKS == *:* ]]; then\n"
       "    COMPREPLY=(\"${COMPREPLY[@]#\"${word%:*}:\"}\")\n"
       "  fi\n"
       "  if [[ $files ]]; then compopt -o default 2>/dev/null; fi\n"
       "  return 0\n"
       "}\n"
       "complete -F _opblame opblame");
}

static const char *escaped(const char *text, const char *specials, ob_arena *arena) {
  ob_buffer result = {0};
  for (; *text; text++)
    ob_buffer_printf(&result, "%s%c", strchr(specials, *text) ? "\\" : "", *text);
  return ob_buffer_finish(&result, arena);
}

static const char *zsh_action(candidates offered, ob_arena *arena) {
  if (offered.words)
    return ob_arena_format(arena, " _opblame_words %s", escaped(offered.words, ":", arena));
  return offered.are_files ? "_files" : " ";
}

static void print_zsh_option(const ob_option *option, const char *name, ob_arena *arena) {
  const char *value =
      option->type == OB_OPTION_FLAG
          ? ""
          : ob_arena_format(arena, ":%s:%s", escaped(option->placeholder, ":", arena),
                            zsh_action(values_of(option, arena), arena));
  const char *spec =
      ob_arena_format(arena, "%s%s%s[%s]%s", option->type == OB_OPTION_LIST ? "*" : "", name,
                      !*value          ? ""
                      : name[1] == '-' ? "="
                                       : "+",
                      escaped(option->help, "[]:\\", arena), value);
  printf("      %s \\\n", ob_text_shell_word(arena, spec));
}

static void print_zsh(ob_arena *arena) {
  puts("#compdef opblame\n"
       "_opblame_words() {\n"
       "  local -a all=(${@//\\\\/})\n"
       "  if [[ $PREFIX == *:* ]] && (( $all[(Ie)${PREFIX%%:*}:] )); then\n"
       "    compset -P 1 '*:' && _files\n"
       "  else\n"
       "    compadd -S '' -- ${(M)all:#*:}\n"
       "    compadd -- ${all:#*:} || (( compstate[nmatches] ))\n"
       "  fi\n"
       "}\n"
       "_opblame() {\n"
       "  local -a subcommands=(");
  for (size_t i = 0; i < ob_command_count; i++)
    printf("    %s\n",
           ob_text_shell_word(arena, ob_arena_format(arena, "%s:%s", ob_commands[i]->name,
                                                     ob_commands[i]->summary)));
  puts("  )\n"
       "  if (( CURRENT == 2 )); then _describe command subcommands; return; fi\n"
       "  shift words; (( CURRENT-- ))\n"
       "  case $words[1] in");
  for (size_t i = 0; i < ob_command_count; i++) {
    printf("    %s) _arguments -S '--help[show the options]' \\\n", ob_commands[i]->name);
    for (const ob_option *const *at = ob_options_list(ob_commands[i], arena); *at; at++) {
      print_zsh_option(*at, ob_arena_format(arena, "--%s", (*at)->name), arena);
      if ((*at)->letter) print_zsh_option(*at, ob_arena_format(arena, "-%c", (*at)->letter), arena);
    }
    printf("      '*:argument:%s' ;;\n", zsh_action(operands_of(ob_commands[i], arena), arena));
  }
  puts("  esac\n"
       "}\n"
       "if [[ $funcstack[1] == _opblame ]]; then _opblame \"$@\"; else compdef _opblame opblame; "
       "fi");
}

static void print_fish_start(const ob_command *command, candidates offered) {
  printf("complete -c opblame -n '__opblame_is %s' %s", command->name,
         offered.are_files ? "-F" : "-f");
  if (offered.words) printf(" -a '%s'", offered.words);
}

static void print_fish(ob_arena *arena) {
  puts("function __opblame_is\n"
       "  set -l words (commandline -opc)\n"
       "  test \"$words[2]\" = \"$argv[1]\"\n"
       "end\n"
       "complete -c opblame -l help -d 'show the options'\n"
       "complete -c opblame -n __opblame_is -l version -d 'show the version'");
  for (size_t i = 0; i < ob_command_count; i++) {
    const ob_command *command = ob_commands[i];
    printf("complete -c opblame -n __opblame_is -f -a %s -d '%s'\n", command->name,
           escaped(command->summary, "'\\", arena));
    candidates operands = operands_of(command, arena);
    if (!operands.are_files) {
      print_fish_start(command, operands);
      putchar('\n');
    }
    for (const ob_option *const *at = ob_options_list(command, arena); *at; at++) {
      print_fish_start(command, values_of(*at, arena));
      if ((*at)->letter) printf(" -s %c", (*at)->letter);
      printf(" -l %s%s -d '%s'\n", (*at)->name, (*at)->type == OB_OPTION_FLAG ? "" : " -r",
             escaped((*at)->help, "'\\", arena));
    }
  }
}

static const char *const shells[] = {"bash", "zsh", "fish", NULL};
static void (*const printers[])(ob_arena *arena) = {print_bash, print_zsh, print_fish};

static const char *shell_at(size_t index) {
  return shells[index];
}

static ob_error *run_completion(const ob_options *options, int *out_status) {
  size_t shell;
  OB_TRY(ob_choices_find("shell", options->operands[0], shells, &shell));
  printers[shell](options->arena);
  *out_status = OB_EXIT_PASS;
  return NULL;
}

const ob_command ob_command_completion = {
    "completion",
    "bash|zsh|fish",
    "print the script that completes commands in a shell",
    run_completion,
    .min_operands = 1,
    .max_operands = 1,
    .needs = "a shell: bash, zsh or fish",
    .operand_at = shell_at,
    .examples = {{"for bash, from the next shell on",
                  "bash > ~/.opblame.bash && echo '. ~/.opblame.bash' >> ~/.bashrc"},
                 {"for this fish", "fish | source"}},
};
