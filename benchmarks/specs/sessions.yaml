features:
  item: {steps: [strip: {keep_last: 20}, vocabulary]}
  country: {steps: [vocabulary]}
aligned: [[item, seconds]]
