features:
  item:
    steps:
      - vocabulary: {name: items, padding: true, capacity: 500}
  history:
    steps:
      - vocabulary: {name: items, padding: true, capacity: 500, unknown: drop}
      - strip: {keep_last: 50}
      - pad: {length: 50, side: left}
  hours_ago:
    steps:
      - log1p
      - pad: {length: 50, side: left, value: 0}
aligned: [[history, hours_ago]]
labels: [clicked]
