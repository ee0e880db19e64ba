apiVersion: v1
kind: Secret
metadata:
    name: login
stringData:
    password: ENC[AES256_GCM,data:GjQ1yBa+SoYNf+ndQM4tXfJMyl9l8f4gBxU=,iv:G6fUFOGu052pRNa2RMCUeRmTj1gcTaI1UKNvISzV0OI=,tag:VyehkGDqUe9IE9ZIViECxA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAvMXFhc3YwSlBJZEpzaEhT
            ZzZDZXBBSjd4MjJZRlFJWTEvdS9rTGtKMndJCnlMUGl4VlJNTFdFNDVUQmVVaXI4
            RnBPTzF4U1V2RW05bWkyeFNOcTN3YXcKLS0tIE14VFRJeW1zb1NJQVdkVFJaYUN5
            NE1vMDhDeldSWG1ncU1hUEUvVGdQQ00K5LJKg5yYUDfo9GO399pWG7N1XX5e9K7N
            K7qzPGhGis9Thn+H7m2gBF9+8SVl22slIYQeC9J4jfgan//YkKIQuQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age17nfhgn45vyy5l5v5dwk35krukrqxr2mrdx55w505kdaw03297d6q6jvh93
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-26T09:44:43Z"
    mac: ENC[AES256_GCM,data:I7/qdEdfDgS29wJxQHrrlI6xLrfxIhhOMFNOXgUUew9TgP6RFgoDWhck6pPJ2nAxDR9Mta15UgwT9qD/xBNNv0iiXmXW/q9n8ynRKLi7tpCD4ElEGSyI8bUuffOcHYKfTVT3+FG/jinDRBsAsekeeBZdBYOvz1rv8FyAwlfQLns=,iv:UMN35rog0QWQeMmGAyjHKvRpCG0KIklNQ+SIYgyxKJ0=,tag:T9q/Xc5XaCFOPtACvPYBQA==,type:str]
    version: 3.13.1
