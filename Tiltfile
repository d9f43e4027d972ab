# `tilt up` runs the chart at http://localhost:8080, on the cluster of the current context. docs/kubernetes.md has the settings.
allow_k8s_contexts(os.getenv('TILT_CONTEXT', ''))
update_settings(k8s_upsert_timeout_secs=120)

NAMESPACE = 'notahuman-dev'
IMAGE = 'localhost/notahuman'
PORT = int(os.getenv('TILT_FORWARD', '8080'))
SERVICES = ['challenge', 'verify', 'token', 'management', 'events']
STORES = ['postgres', 'redis', 'nats']

custom_build(
    IMAGE,
    'scripts/image "$EXPECTED_REF"',
    deps=['Cargo.toml', 'Cargo.lock', 'Dockerfile', 'services', 'shared', 'clients/cli', 'migrations', 'proto-json'],
    ignore=['**/node_modules'],
    skips_local_docker=True,
    disable_push=True,
)

watch_file('helm/notahuman')
render = ['helm', 'template', 'notahuman', 'helm/notahuman', '--namespace', NAMESPACE, '--skip-tests']
for value in [
    'publicUrl=http://localhost:%d' % PORT,
    'image.repository=' + IMAGE,
    'defaults.replicas=1',
    'defaults.drainSeconds=1',
    'keys.rotation.enabled=false',
]:
    render += ['--set', value]
if os.getenv('CLUSTER_VALUES'):
    render += ['--values', os.getenv('CLUSTER_VALUES')]
ingress, chart = filter_yaml(local(render, quiet=True), kind='Ingress')

# One port needs something that routes by path, and a development cluster may have no ingress controller. So a small
# nginx is given the rules of the chart's Ingress.
locations = [
    'location %s { proxy_pass http://%s; }' % (rule['path'], rule['backend']['service']['name'])
    for rule in decode_yaml_stream(ingress)[0]['spec']['rules'][0]['http']['paths']
]
router = str(read_file('k8s/tilt-router.yaml')).replace('$LOCATIONS', ' '.join(locations))
k8s_yaml([blob(router.replace('$IMAGE', os.getenv('TILT_NGINX_IMAGE', 'nginx:1.28-alpine'))), chart])

setup = [object['metadata']['name'] for object in decode_yaml_stream(chart) if object and object['kind'] == 'Job'][0]
k8s_resource(setup, new_name='setup', resource_deps=['uncategorized'], labels='stores')
for store in STORES:
    k8s_resource('notahuman-' + store, new_name=store, resource_deps=['setup'], labels='stores')
for service in SERVICES:
    k8s_resource('notahuman-' + service, new_name=service, resource_deps=['setup'], labels='services')
k8s_resource('router', port_forwards='%d:8080' % PORT, resource_deps=SERVICES, labels='services')

# It runs once at the start, and again at each press of its button.
local_resource(
    'verification',
    ['kubectl', '--context', k8s_context(), '--namespace', NAMESPACE, 'exec', 'deploy/notahuman-management', '-c',
     'management', '--', 'notahuman-server', 'check', '--url=http://router'],
    resource_deps=['router'] + STORES,
    trigger_mode=TRIGGER_MODE_MANUAL,
    labels='try',
)
