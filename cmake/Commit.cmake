# A script: writes OUTPUT, which defines Commit(). Source with no history takes $RIDGELINE_COMMIT.
set(commit "$ENV{RIDGELINE_COMMIT}")
if(NOT commit AND EXISTS "${SOURCE}/.git")
  execute_process(COMMAND git -C "${SOURCE}" describe --always --dirty --abbrev=12 --exclude *
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit MATCHES "^[A-Za-z0-9._+-]+$")
  set(commit unknown)
endif()
file(WRITE "${OUTPUT}" "namespace ridgeline { const char* Commit() { return \"${commit}\"; } }\n")
