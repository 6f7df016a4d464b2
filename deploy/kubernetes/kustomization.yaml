# Name your image and your bucket here, then:
#   kubectl create secret generic symserver --from-literal=SYMSERVER_CATALOG=postgresql://... \
#       --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  # Needs a claim named symbols. Leave it out if builds only come by upload.
  - indexer.yaml
images:
  - name: symserver
    newName: registry.example.org/symserver
    newTag: "0.2.0"
configMapGenerator:
  - name: symserver
    literals:
      - SYMSERVER_BLOBS=s3://symbols/production
      - AWS_REGION=us-east-1
      # The default is one for each core of the machine, whatever the pod's share.
      - SYMSERVER_WORKERS=2
      - SYMSERVER_MAX_WORKER_MEMORY=3GiB
