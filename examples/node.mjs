// OpenAI's SDK for Node: a streamed answer, and a second turn of its chain.
import OpenAI from "openai";

const client = new OpenAI();
const first = await client.responses.stream({ input: "I live in Lisbon." }).finalResponse();
const second = await client.responses.create({ input: "Which city do I live in?", previous_response_id: first.id });
console.log(second.output_text);
