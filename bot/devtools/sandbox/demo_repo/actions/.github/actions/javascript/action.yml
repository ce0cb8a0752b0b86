name: JavaScript
runs:
  using: node20
  main: main.js
