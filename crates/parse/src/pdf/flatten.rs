//! Rewrites a PDF file into one that has no filter, object stream or image data.
//!
//! The objects are found by a scan, in which a later version replaces an earlier one, so a damaged cross-reference
//! table does not matter. The new file's trailer names a catalog with one empty page, because hayro would load every
//! page of the real one at once.

use std::collections::BTreeMap;

use hayro_syntax::object::{Dict, MaybeRef, Name, ObjRef, Object, ObjectIdentifier, Stream};
use hayro_syntax::reader::{Reader, ReaderContext, ReaderExt};
use mannerly_core::model::content::{ExtractionError, MAX_PDF_BYTES, PdfError};

use super::budget::{Budget, MAX_OBJECT_COUNT, Result, TOO_LARGE};
use super::filters::decode_stream;

const MAX_GENERATION: i32 = 65_535;
/// No object of a valid file has this generation number.
const PLACEHOLDER_GENERATION: i32 = MAX_GENERATION + 1;
/// The keys of a stream's dictionary that describe its encoded data.
const ENCODING_KEYS: [&[u8]; 5] = [b"Length", b"Filter", b"F", b"DecodeParms", b"DP"];

#[derive(Default)]
pub(super) struct FlattenedFile {
    pub bytes: Vec<u8>,
    pub catalog: Option<ObjRef>,
    /// The document information dictionary.
    pub information: Option<ObjRef>,
}

struct Flattener<'b> {
    file: FlattenedFile,
    /// The offset in `file.bytes` of each object, by object number and generation number.
    offsets: BTreeMap<(u32, i32), usize>,
    budget: &'b Budget,
}

pub(super) fn flatten_file(body: &[u8], budget: &Budget) -> Result<FlattenedFile> {
    let file = FlattenedFile { bytes: b"%PDF-1.7\n".to_vec(), ..FlattenedFile::default() };
    let mut flattener = Flattener { file, offsets: BTreeMap::new(), budget };
    let (mut reader, context) = (Reader::new(body), ReaderContext::dummy());
    while !reader.at_end() {
        budget.check_deadline()?;
        if let Some(id) = reader.read::<ObjectIdentifier>(&context) {
            reader.skip_white_spaces_and_comments();
            let key = (id.obj_number, id.gen_number.clamp(0, MAX_GENERATION));
            if let Some(stream) = reader.read_indirect::<Stream<'_>>(&context) {
                flattener.add_stream(key, &stream)?;
            } else if let Some(source) = reader.skip::<Object<'_>>(false) {
                flattener.add_object(key, &[source])?;
            }
        } else if reader.forward_tag(b"trailer").is_some() {
            reader.skip_white_spaces_and_comments();
            flattener.read_trailer(&reader.read(&context).unwrap_or_default())?;
        } else if reader.forward_tag(b"endobj").is_none() {
            reader.read_byte();
            reader.forward_while(|byte| byte.is_ascii_alphanumeric());
        }
        reader.skip_white_spaces_and_comments();
    }
    flattener.finish()
}

impl Flattener<'_> {
    fn read_trailer(&mut self, trailer: &Dict<'_>) -> Result<()> {
        if trailer.contains_key("Encrypt") {
            return Err(ExtractionError::Pdf(PdfError::Encrypted));
        }
        self.file.catalog = trailer.get_ref("Root").or(self.file.catalog);
        self.file.information = trailer.get_ref("Info").or(self.file.information);
        Ok(())
    }

    fn add_stream(&mut self, key: (u32, i32), stream: &Stream<'_>) -> Result<()> {
        let dictionary = stream.dict();
        let has_name = |key, name: &[u8]| dictionary.get::<Name<'_>>(key).as_deref() == Some(name);
        if has_name("Type", b"XRef") {
            return self.read_trailer(dictionary);
        }
        if has_name("Subtype", b"Image") || has_name("Type", b"EmbeddedFile") || has_name("Type", b"Metadata") {
            return self.add_object(key, &[b"null"]);
        }
        let data = decode_stream(stream, MAX_PDF_BYTES.saturating_sub(self.file.bytes.len()), self.budget)?;
        if has_name("Type", b"ObjStm") {
            return self.add_object_stream(dictionary.get("First").unwrap_or_default(), &data);
        }
        let (length, entries) = (format!("<</Length {} ", data.len()), copy_entries(dictionary));
        self.add_object(key, &[length.as_bytes(), &entries, b">>stream\n", &data, b"\nendstream"])
    }

    /// `data` starts with an object number and an offset, relative to `first_offset`, for each object.
    fn add_object_stream(&mut self, first_offset: usize, data: &[u8]) -> Result<()> {
        let Some((header, objects)) = data.split_at_checked(first_offset) else { return Ok(()) };
        let mut header = Reader::new(header);
        let mut read_number = || {
            header.skip_white_spaces_and_comments();
            header.read_without_context::<u32>()
        };
        while let (Some(object_number), Some(offset)) = (read_number(), read_number()) {
            self.budget.check_deadline()?;
            let mut reader = Reader::new(objects.get(offset as usize..).unwrap_or_default());
            reader.skip_white_spaces_and_comments();
            if let Some(source) = reader.skip::<Object<'_>>(false) {
                self.add_object((object_number, 0), &[source])?;
            }
        }
        Ok(())
    }

    fn add_object(&mut self, (number, generation): (u32, i32), source_parts: &[&[u8]]) -> Result<()> {
        let bytes = &mut self.file.bytes;
        let source_bytes: usize = source_parts.iter().map(|part| part.len()).sum();
        if bytes.len() + source_bytes > MAX_PDF_BYTES || self.offsets.len() >= MAX_OBJECT_COUNT {
            return Err(TOO_LARGE);
        }
        self.offsets.insert((number, generation), bytes.len());
        bytes.extend(format!("{number} {generation} obj\n").as_bytes());
        source_parts.iter().for_each(|part| bytes.extend_from_slice(part));
        bytes.extend(b"\nendobj\n");
        Ok(())
    }

    fn finish(mut self) -> Result<FlattenedFile> {
        let catalog = format!("<</Type/Catalog/Pages 2 {PLACEHOLDER_GENERATION} R>>");
        self.add_object((1, PLACEHOLDER_GENERATION), &[catalog.as_bytes()])?;
        self.add_object((2, PLACEHOLDER_GENERATION), &[b"<</Type/Pages/Kids[<</Type/Page>>]>>"])?;
        let bytes = &mut self.file.bytes;
        let table_offset = bytes.len();
        bytes.extend(b"xref\n");
        // A table that hayro rejects would make it scan the file, so it has no number whose successor overflows.
        for ((number, generation), offset) in self.offsets.range(..(i32::MAX.unsigned_abs(), 0)) {
            bytes.extend(format!("{number} 1\n{offset:010} {generation:05} n \n").as_bytes());
        }
        bytes.extend(format!("trailer<</Root 1 {PLACEHOLDER_GENERATION} R>>\nstartxref\n{table_offset}\n").as_bytes());
        Ok(self.file)
    }
}

/// The source text of the entries of `dictionary`, except for `ENCODING_KEYS`.
fn copy_entries(dictionary: &Dict<'_>) -> Vec<u8> {
    let (mut reader, mut entries) = (Reader::new(dictionary.data()), Vec::new());
    reader.forward_tag(b"<<");
    loop {
        reader.skip_white_spaces_and_comments();
        let start = reader.offset();
        let Some(key) = reader.read_without_context::<Name<'_>>() else { return entries };
        reader.skip_white_spaces_and_comments();
        if reader.skip::<MaybeRef<Object<'_>>>(false).is_some() && !ENCODING_KEYS.contains(&&*key) {
            entries.extend(dictionary.data().get(start..reader.offset()).unwrap_or_default());
        }
    }
}
