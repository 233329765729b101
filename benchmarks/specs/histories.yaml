features:
  items: {steps: [strip: {keep_last: 50}, vocabulary]}
  country: {steps: [vocabulary]}
aligned: [[items, times]]
