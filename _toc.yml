format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: notebooks/guide/getting_started
  - caption: Evidential quantile regression
    chapters:
      - file: notebooks/deqr/quantiles
      - file: notebooks/deqr/student_t
      - file: notebooks/deqr/uncertainty
      - file: notebooks/deqr/table1
      - file: notebooks/deqr/table2
      - file: notebooks/deqr/search
      - file: notebooks/deqr/disentanglement
      - file: notebooks/deqr/regularization
      - file: notebooks/deqr/limits
  - caption: Residual Bayesian attention
    chapters:
      - file: notebooks/rba/feedforward
      - file: notebooks/rba/attention
      - file: notebooks/rba/covariance
      - file: notebooks/rba/accuracy
      - file: book/rba_equations
  - caption: Reference
    chapters:
      - file: book/install
      - file: book/estimators
      - file: book/data
      - file: book/runs
      - file: book/speed
      - file: book/api
      - file: book/contributing
