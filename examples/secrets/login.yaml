apiVersion: v1
kind: Secret
metadata:
    name: login
stringData:
    password: ENC[AES256_GCM,data:6VIw63MCXqy+,iv:jm58GLWy8fbcLLLWTIIa5nPmz232JPfslKS3BztcjyI=,tag:N0prmgWxj7ifK/gNOcUotg==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBuNitiYU01ZW9oSCtzTFFi
            ejVlNWhPa200NnRJNVhIOTBtbTBCbUp0SEhvCmJNdytodk5aaVpEZUwwaGllcDBZ
            Z3VselFvYTZhOHNrTGduRDcxbkwxaDQKLS0tIHJ3WDdRVVJkNjVwVExsNGxiNGJM
            ZkNhTnpTcnpyVUIwbWxYTXMxVFM0bFkKkQ+PVlOApL/h/qYfi/9cP0sZ0XESP/y6
            LKbyWnl0s9aNrIrhHc+n60SwWcsQLfnPsYI9m1J/g/r3Srf77kDDsA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1s234kaha7juwsnrzeeaeaxg4xhf2kg7umj7rvukfe3ph472sj97qr7qnqc
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-26T08:58:15Z"
    mac: ENC[AES256_GCM,data:aH1mnZkf+NNnYkB+dr5nJS8oUyG5PwYUdyoDQmvk6blZzwTO6iv1EyuOlEDC5ftET50KFqQOuFb9XUMURVWkhHW8y4ZpiDFT7/enUAYXWATuF27HkqrmmPR8Iy1oJKBuNA0pcmJEzXQVOreHeDKZTyydiC65HkV0tHQ3HhLjr9s=,iv:5xdj+nc04vN4RWOhCFdVH7vR3Tng326Gj9IuJ9SYIdo=,tag:RXrrS5A29VVWe9mzwJXKxw==,type:str]
    version: 3.13.1
