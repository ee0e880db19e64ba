password: ENC[AES256_GCM,data:JQxLEeUKnXC/svxIMlIb3+SmvmA8dgrG,iv:n0OBG8Z9HQkCurcd9ZBQEt2vT0ejamQ64SCB0VKpKLY=,tag:8Y/JtcIxgh2kUFDZbJ0Q0A==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBDZVArYTE1UU5mSkdiLzNG
            MWdPT2lrUzFyQlVGbDE1eE8rc3VLTnNzZVNJCk12NEFHSTRLTitVVmozeHpGTm1X
            SmpaY21yd3kwcnJ1QzFBNzZWaUpZS3cKLS0tIGVqYmNSQXRKZTlQNm9aMk9nbzNp
            alpnS051aGFJQlUwUTgvN2dJSTJOQjAKEvOfsYWXMzHplakNRNmjg6ve5dEU20s2
            4BCaAt/YkmL6uLnbgN0Bc8XjDn9sZHdjJw5DabKynCOifxXajqatUg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age17nfhgn45vyy5l5v5dwk35krukrqxr2mrdx55w505kdaw03297d6q6jvh93
    lastmodified: "2026-12-26T09:44:43Z"
    mac: ENC[AES256_GCM,data:446FtKRrzhs5ByP0urvIVnphcdHBgOmqiksEzRXvn1fSqbefO4WxUGXMV1s0rnR/8mq1elDZIjMTuS0pUVSgX6+0U+BsogMpK9aX6MclnirEN0vJOCefhj5EqwDl8xB6Tl+4PAhRCGGZDcJfLNm3y+3m8SZn2AMjD6OTOo4T4AU=,iv:TH7ZtiUDNfU7ELaflgnNotArbinxz3mtDp8pNNrCIrI=,tag:qDh0x1xNyLQtGN8gu6u1tQ==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
