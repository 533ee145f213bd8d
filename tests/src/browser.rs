//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::geteuid;
use serde_json::{Value, json};

use crate::{TestDirectory, wait_until};

/// One tab, in a browser that can resolve no name and is closed when dropped.
pub struct Browser {
    process: Child,
    responses: BufReader<ChildStdout>,
    session: Option<Value>,
    events: Vec<Value>,
    _profile: TestDirectory,
}

impl Browser {
    /// Opens a file and waits until it has loaded.
    pub fn open(file: &Path) -> Self {
        let profile = TestDirectory::empty();
        // Chromium reads commands from descriptor 3 and writes responses to descriptor 4.
        let mut process = Command::new("sh")
            .args(["-c", "exec chromium \"$@\" 3<&0 4>&1 >/dev/null 2>&1", "sh"])
            .args(["--headless", "--remote-debugging-pipe", "--disable-background-networking"])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND")
            .arg(format!("--user-data-dir={}", profile.path("").display()))
            // Chromium does not start as root with its sandbox enabled.
            .args(geteuid().is_root().then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let responses = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, responses, session: None, events: Vec::new(), _profile: profile };
        let tab = browser.send_command("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            browser.send_command("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Network", "Log", "Runtime"] {
            browser.send_command(&format!("{domain}.enable"), json!({}));
        }
        browser.send_command("Page.navigate", json!({ "url": format!("file://{}", file.display()) }));
        wait_until(|| browser.evaluate("location.protocol == 'file:' && document.readyState == 'complete'") == true);
        browser
    }

    /// Sends a DevTools command and returns its result.
    #[track_caller]
    pub fn send_command(&mut self, method: &str, parameters: Value) -> Value {
        let mut command = json!({ "id": 1, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{command}\0").expect("Chromium has exited; is it installed?");
        loop {
            let mut bytes = Vec::new();
            self.responses.read_until(0, &mut bytes).unwrap();
            assert!(bytes.pop().is_some(), "Chromium has exited; is it installed?");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// Evaluates a JavaScript `expression` and returns its value.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let mut response =
            self.send_command("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(response["exceptionDetails"].is_null(), "{expression}: {response}");
        response["result"]["value"].take()
    }

    /// Presses `Tab` or `Enter`.
    pub fn press_key(&mut self, key: &str) {
        let (code, text) = if key == "Tab" { (9, "") } else { (13, "\r") };
        for kind in ["keyDown", "keyUp"] {
            self.send_command(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text }),
            );
        }
    }

    /// Returns the parameters of each `method` event received so far.
    pub fn get_events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // `wait` closes stdin first, which makes Chromium exit with all its child processes.
        let _ = self.process.wait();
    }
}
