language: en
intents:
  StartTimer:
    data:
      - sentences: ["(set|start) a timer for {1..120:minutes} minute[s]"]
  Switch:
    data:
      - sentences: ["(turn|switch) ({state};[the] {name})"]
lists:
  state:
    values: [on, off]
