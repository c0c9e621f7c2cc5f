- hosts: all
  gather_facts: no
  vars:
    first: "{{ round == 1 }}"
  tasks:
    - openssl_privatekey: { path: /srv/rsa.key, size: 2048 }
    - openssl_privatekey: { path: /srv/ec.key, type: ECC, curve: "{{ 'secp256r1' if first else 'secp384r1' }}", group: guest, mode: "0640" }
    - openssl_privatekey: { path: /srv/ed.key, type: Ed25519 }
    - openssl_privatekey: { path: /srv/found.key, size: 4096, regenerate: never }
    - openssl_csr: { path: /srv/plain.csr, privatekey_path: /srv/rsa.key, common_name: example.test }
    - openssl_csr:
        path: /srv/full.csr
        privatekey_path: /srv/ec.key
        country_name: DE
        organization_name: "Bäcker + Söhne, a/b $HOME"
        subject: { commonName: shop }
        subject_alt_name: ["DNS:a.test", "IP:10.0.0.1", "DNS:*.b.test"]
        key_usage: [digitalSignature, keyCertSign]
        key_usage_critical: yes
        extended_key_usage: [serverAuth]
        basic_constraints: ["CA:TRUE"]
    - openssl_csr:
        path: /srv/named.csr
        privatekey_path: /srv/ed.key
        subject_alt_name: "{{ ['DNS:a.test'] if first else ['DNS:a.test', 'DNS:c.test'] }}"
    - community.crypto.x509_certificate: { path: /srv/plain.crt, privatekey_path: /srv/rsa.key, csr_path: /srv/plain.csr, provider: selfsigned }
    - community.crypto.x509_certificate: { path: /srv/named.crt, privatekey_path: /srv/ed.key, csr_path: /srv/named.csr, provider: selfsigned }
    - community.crypto.x509_certificate:
        { path: /srv/full.crt, privatekey_path: /srv/ec.key, csr_path: /srv/full.csr, provider: selfsigned, selfsigned_not_after: +30d }
    - openssl_dhparam: { path: /srv/dh.pem, size: 512, mode: "0640" }
    - openssh_keypair: { path: /srv/id_a, type: ed25519, comment: "me at {{ round }}" }
    - openssh_keypair: { path: /srv/id_b, size: "{{ 2048 if first else 3072 }}", owner: guest }
    - openssh_keypair: { path: /srv/id_found, type: ecdsa }
    - { community.crypto.x509_certificate_info: { path: /srv/plain.crt }, register: certificate }
    - { community.crypto.openssl_privatekey_info: { path: /srv/rsa.key }, register: key }
    - assert:
        that: [not certificate.expired, certificate.public_key == key.public_key, "certificate.not_after is match('^[0-9]{14}Z$')"]
