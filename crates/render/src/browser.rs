//! One browser with one page target, and the events that concern it.
//!
//! A browser renders one page at a time. So every paused request belongs to that page, whichever frame or worker made
//! it, and a page that hangs or crashes the browser affects no other.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::connection::{Connection, Message};
use crate::fulfillment::Fulfillment;
use crate::process::{BrowserProcess, LaunchError, LaunchOptions};
use crate::readiness::PAGE_SCRIPT;
use crate::resource_loader::LoadResult;

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60);
const UNLOAD_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) enum BrowserEvent {
    Message(Message),
    /// The loader's result for the paused request with this id.
    Loaded(String, LoadResult),
    Disconnected,
}

pub(crate) struct Browser {
    connection: Connection,
    process: BrowserProcess,
    event_sender: flume::Sender<BrowserEvent>,
    event_receiver: flume::Receiver<BrowserEvent>,
    session_id: String,
    /// Also the id of the page target.
    main_frame_id: String,
}

impl Browser {
    pub fn launch(options: &LaunchOptions) -> Result<Self, LaunchError> {
        let (process, socket) = BrowserProcess::spawn(options).map_err(|error| options.to_error(error))?;
        let (event_sender, event_receiver) = flume::unbounded();
        let sender = event_sender.clone();
        let forward = move |message: Option<_>| {
            drop(sender.send(message.map_or(BrowserEvent::Disconnected, BrowserEvent::Message)))
        };
        let connection = Connection::open(socket, forward).map_err(|error| options.to_error(error))?;
        let (session_id, main_frame_id) = Default::default();
        let mut browser = Self { connection, process, event_sender, event_receiver, session_id, main_frame_id };
        match browser.create_target() {
            Ok(()) => Ok(browser),
            Err(cause) => Err(options.to_error(match browser.process.read_last_error() {
                Some(line) => format!("{cause} ({line})"),
                None => cause,
            })),
        }
    }

    pub fn main_frame_id(&self) -> &str {
        &self.main_frame_id
    }

    pub fn event_sender(&self) -> flume::Sender<BrowserEvent> {
        self.event_sender.clone()
    }

    pub fn receive_event(&self, timeout: Duration) -> Option<BrowserEvent> {
        self.event_receiver.recv_timeout(timeout).ok()
    }

    /// Sends a command to the page, and returns the id of its response.
    pub fn send_page_command(&mut self, method: &str, params: &Value) -> u64 {
        self.connection.send_command(Some(&self.session_id), method, &[&params.to_string()])
    }

    pub fn fulfill_request(&mut self, request_id: &str, fulfillment: &Fulfillment) {
        let start = format!(r#"{{"requestId":{},"#, Value::from(request_id));
        self.connection.send_command(None, "Fetch.fulfillRequest", &[&start, fulfillment.json_members(), "}"]);
    }

    /// An aborted navigation leaves the current document in place, where another error would show an error page.
    pub fn abort_request(&mut self, request_id: &str) {
        let params = json!({"requestId": request_id, "errorReason": "Aborted"});
        self.connection.send_command(None, "Fetch.failRequest", &[&params.to_string()]);
    }

    /// Replaces the page with `about:blank`, and aborts the requests that it makes as it unloads.
    pub fn unload_page(&mut self) -> Result<(), String> {
        self.send_page_command("Page.navigate", &json!({"url": "about:blank"}));
        let is_blank = |message: &Message| {
            let frame = &message.params["frame"];
            message.method == "Page.frameNavigated" && frame["url"] == "about:blank" && frame["parentId"].is_null()
        };
        self.wait_for_message(UNLOAD_TIMEOUT, is_blank).map(drop)
    }

    fn create_target(&mut self) -> Result<(), String> {
        // On the browser's session, this also pauses the requests of workers and of cross-site frames.
        self.call_browser("Fetch.enable", &json!({}))?;
        // A new context keeps its cookies and storage in memory.
        let context_id = self.call_browser("Target.createBrowserContext", &json!({}))?["browserContextId"].take();
        self.call_browser("Browser.setDownloadBehavior", &json!({"behavior": "deny", "browserContextId": context_id}))?;
        let target =
            self.call_browser("Target.createTarget", &json!({"url": "about:blank", "browserContextId": context_id}))?;
        let session =
            self.call_browser("Target.attachToTarget", &json!({"targetId": target["targetId"], "flatten": true}))?;
        self.main_frame_id = target["targetId"].as_str().unwrap_or_default().into();
        self.session_id = session["sessionId"].as_str().unwrap_or_default().into();
        self.send_page_command("Page.enable", &json!({}));
        self.send_page_command("Inspector.enable", &json!({}));
        let id = self.send_page_command("Page.addScriptToEvaluateOnNewDocument", &json!({"source": PAGE_SCRIPT}));
        self.wait_for_result(id).map(drop)
    }

    fn call_browser(&mut self, method: &str, params: &Value) -> Result<Value, String> {
        let id = self.connection.send_command(None, method, &[&params.to_string()]);
        self.wait_for_result(id)
    }

    fn wait_for_result(&mut self, id: u64) -> Result<Value, String> {
        let response = self.wait_for_message(LAUNCH_TIMEOUT, |message| message.id == Some(id))?;
        response.error.map_or(Ok(response.result), |error| Err(format!("it rejected a DevTools command: {error}")))
    }

    fn wait_for_message(&mut self, timeout: Duration, matches: impl Fn(&Message) -> bool) -> Result<Message, String> {
        let deadline = Instant::now() + timeout;
        while let Some(event) =
            deadline.checked_duration_since(Instant::now()).and_then(|left| self.receive_event(left))
        {
            match event {
                BrowserEvent::Message(message) if matches(&message) => return Ok(message),
                BrowserEvent::Message(message) if message.method == "Fetch.requestPaused" => {
                    self.abort_request(message.params["requestId"].as_str().unwrap_or_default());
                }
                BrowserEvent::Message(_) | BrowserEvent::Loaded(..) => {}
                BrowserEvent::Disconnected => return Err("it exited".into()),
            }
        }
        Err(format!("it did not respond within {} s", timeout.as_secs()))
    }
}
