//! Runs a Pod's container from the image's file system, under bubblewrap, as a kubelet would set it up.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use e2e::kind::{POD, SECRET};
use e2e::objects::secret_text;
use e2e::{Process, Scratch, Site, image, run, site, tools};
use serde_json::Value;

pub struct Image {
    pub root: PathBuf,
    /// The OCI configuration, with `Env` and `User`.
    pub config: Value,
    _home: Scratch,
}

/// Built once by buildah, around the agent under test.
pub static IMAGE: LazyLock<Image> = LazyLock::new(|| {
    let (home, arch) = (Scratch::new("image"), tools::foreign::native().unwrap());
    let (context, root) = (home.join("context"), home.join("root"));
    image::lay_out(&context, arch, &site::binary()).unwrap();
    let buildah = || {
        let mut buildah = Command::new("buildah");
        buildah
            .args(["--storage-driver", "vfs", "--root"])
            .arg(home.join("store"))
            .arg("--runroot")
            .arg(home.join("run"));
        buildah
    };
    run(image::build(&mut buildah(), &context, arch, "localhost/tested")).success();
    let config =
        run(buildah().args(["inspect", "--type", "image", "localhost/tested"])).json()["OCIv1"]["config"].take();

    let layout = home.join("layout");
    run(buildah().args(["push", "--disable-compression", "localhost/tested"]).arg(format!("dir:{}", layout.display())))
        .success();
    let manifest: Value = serde_json::from_slice(&fs::read(layout.join("manifest.json")).unwrap()).unwrap();
    for layer in items(&manifest["layers"]) {
        let file = fs::File::open(layout.join(text(&layer["digest"]).trim_start_matches("sha256:"))).unwrap();
        let mut archive = tar::Archive::new(file);
        archive.set_preserve_permissions(true);
        archive.unpack(&root).unwrap();
    }
    run(buildah().args(["rmi", "--all"])).success();
    for spent in [context, layout] {
        fs::remove_dir_all(spent).unwrap();
    }
    Image { root, config, _home: home }
});

impl Image {
    /// Each path in it, with its mode.
    pub fn files(&self) -> Vec<(String, u32)> {
        let (mut found, mut folders) = (Vec::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().unwrap().flatten() {
                let (path, metadata) = (entry.path(), entry.metadata().unwrap());
                found.push((
                    path.strip_prefix(&self.root).unwrap().display().to_string(),
                    metadata.permissions().mode(),
                ));
                folders.extend(metadata.is_dir().then_some(path));
            }
        }
        found
    }
}

/// Prints its log if the test fails.
pub struct Container {
    pub pod: Value,
    process: Process,
    arguments: Vec<String>,
    _volumes: Scratch,
}

impl Container {
    /// Starts the Pod that the Deployment `fleet-agent` makes in the site's namespace.
    pub fn start(site: &Site) -> Self {
        let pod = site.eventually("the Pod is admitted", || {
            site.downstream().list(POD, &site.namespace, "app=fleet-agent").pop()
        });
        let (volumes, container) = (Scratch::new("pod"), &pod["spec"]["containers"][0]);
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        let user = &pod["spec"]["securityContext"];
        let mut arguments: Vec<String> = Vec::new();
        let mut add = |words: &[&str]| arguments.extend(words.iter().map(|word| (*word).to_owned()));
        add(&["--unshare-user", "--uid", &user["runAsUser"].to_string(), "--gid", &user["runAsGroup"].to_string()]);
        add(&[
            "--unshare-pid",
            "--as-pid-1",
            "--die-with-parent",
            "--cap-drop",
            "ALL",
            "--proc",
            "/proc",
            "--dev",
            "/dev",
        ]);
        for entry in IMAGE.root.read_dir().unwrap().flatten() {
            add(&["--ro-bind", entry.path().to_str().unwrap(), &format!("/{}", entry.file_name().display())]);
        }
        for mount in items(&container["volumeMounts"]) {
            let folder = volumes.join(text(&mount["name"]));
            fill(
                site,
                &pod,
                items(&pod["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap(),
                &folder,
            );
            let bind = if mount["readOnly"] == true { "--ro-bind" } else { "--bind" };
            add(&[bind, folder.to_str().unwrap(), text(&mount["mountPath"])]);
        }
        add(&["--remount-ro", "/", "--chdir", "/", "--clearenv"]);
        for (name, value) in variables(site, &pod) {
            add(&["--setenv", &name, &value]);
        }
        let command = items(&container["command"]).chain(items(&container["args"])).map(text);
        let process = Process::spawn(Command::new("bwrap").args(&arguments).args(command), &volumes.join("log"));
        Self { pod, process, arguments, _volumes: volumes }
    }

    /// Like `kubectl exec`.
    pub fn exec(&self, command: &[&str]) -> e2e::Output {
        run(Command::new("bwrap").args(&self.arguments).args(command))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the container's log:\n{}", self.process.log());
        }
    }
}

fn fill(site: &Site, pod: &Value, volume: &Value, folder: &Path) {
    fs::create_dir(folder).unwrap();
    let (cluster, write) =
        (site.downstream(), |name: &str, content: &str| fs::write(folder.join(name), content).unwrap());
    if volume["projected"].is_object() {
        write("token", &cluster.token_for(&site.namespace, text(&pod["spec"]["serviceAccountName"])));
        write("ca.crt", cluster.ca());
        write("namespace", &site.namespace);
    }
    for item in items(&volume["secret"]["items"]) {
        let secret = cluster.get(SECRET, &site.namespace, text(&volume["secret"]["secretName"])).unwrap();
        write(text(&item["path"]), &secret_text(&secret, text(&item["key"])));
    }
}

fn variables(site: &Site, pod: &Value) -> Vec<(String, String)> {
    let of_image = items(&IMAGE.config["Env"]).filter_map(|pair| text(pair).split_once('='));
    let port = site.downstream().port().to_string();
    let of_kubelet = [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", &*port)];
    let of_pod = items(&pod["spec"]["containers"][0]["env"]).map(|variable| {
        let field = text(&variable["valueFrom"]["fieldRef"]["fieldPath"]).replace('.', "/");
        (text(&variable["name"]), text(pod.pointer(&format!("/{field}")).unwrap_or(&variable["value"])))
    });
    of_image.chain(of_kubelet).chain(of_pod).map(|(name, value)| (name.into(), value.replace("$$", "$"))).collect()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
