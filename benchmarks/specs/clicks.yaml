features:
  "c*": {steps: [fill_missing: {value: "?"}, vocabulary]}
  "i*": {steps: [fill_missing: {value: 0}, log1p, scale: {to: z_score}]}
  b0: {from: i0, steps: &tenths [fill_missing: {value: 0}, bucketize: {buckets: 10}]}
  b1: {from: i1, steps: *tenths}
  b2: {from: i2, steps: *tenths}
  b3: {from: i3, steps: *tenths}
labels: [label]
