features:
  product: {steps: [relabel: {file: catalogue.csv}]}
