shell: {kind: runner, command: [sh, runner]}
